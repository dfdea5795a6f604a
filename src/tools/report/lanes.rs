//! Renders swimlane charts: one lane for each lease and source, or for each step of an episode.

use maud::{Markup, html};

use super::axis::{AXIS_START_X, Axis};
use super::occurrences::TimeSpan;
use super::{Episode, Finding, LeaseHistory, Report, SourceSummary};
use crate::rules::Severity;
use crate::text::{self, elide_middle};
use crate::time::Micros;

const LANE_HEIGHT: f64 = 22.0;
const MAX_LEASE_COUNT: usize = 10;
const MAX_SOURCE_COUNT: usize = 14;
/// The column count of a source's warning and error histogram.
const COLUMN_COUNT: usize = 180;
/// The maximum character count of a lane's label, and the width of one character in pixels.
const MAX_NAME_LENGTH: usize = 36;
const CHARACTER_WIDTH: f64 = 6.8;

impl Report {
    /// Renders the leases with the most holders and the sources with the most severe findings.
    pub(super) fn render_overview(&self, axis: Axis) -> Markup {
        let severe_findings =
            || self.findings.iter().filter(|finding| finding.severity <= Severity::Warning);
        let mut lanes = Vec::new();
        for lease in self.leases.iter().take(MAX_LEASE_COUNT) {
            let lease_findings =
                severe_findings().filter(|finding| finding.labels.values().eq([&lease.name]));
            lanes.push((
                lease.name.clone(),
                html! { (self.render_holder_bars(axis, lease)) (self.render_finding_marks(axis, lease_findings)) },
            ));
        }
        let mut sources: Vec<_> =
            self.sources.iter().enumerate().filter(|(_, source)| source.span.is_some()).collect();
        let get_severity_rank = |source_index| {
            severe_findings()
                .position(|finding| finding.source_index == source_index)
                .unwrap_or(usize::MAX)
        };
        sources.sort_by_cached_key(|(source_index, source)| {
            (
                get_severity_rank(*source_index),
                std::cmp::Reverse(source.warning_timeline.sum() as u64),
            )
        });
        let other_sources = sources.split_off(sources.len().min(MAX_SOURCE_COUNT));
        sources.sort_by_key(|(source_index, _)| *source_index);
        for (source_index, source) in sources {
            let marks = self.render_finding_marks(
                axis,
                severe_findings().filter(|finding| finding.source_index == source_index),
            );
            lanes.push((
                self.to_relative_path(&source.name).to_owned(),
                html! { (self.render_activity(axis, Some(source_index), source)) (marks) },
            ));
        }
        if !other_sources.is_empty() {
            let mut merged = SourceSummary {
                name: text::format_count(other_sources.len() as u64, "other source"),
                ..SourceSummary::default()
            };
            for (_, source) in other_sources {
                if let Some(span) = source.span {
                    TimeSpan::extend_span(&mut merged.span, span);
                }
                merged.warning_timeline.merge(&source.warning_timeline);
            }
            lanes.push((merged.name.clone(), self.render_activity(axis, None, &merged)));
        }
        self.render_lanes(axis, &lanes)
    }

    /// Renders the steps of `episode` on an axis scaled to the episode.
    pub(super) fn render_episode_chart(&self, episode: &Episode) -> Markup {
        let span = episode.span();
        let steps = episode.top_steps();
        let axis = Axis::with_padding(TimeSpan {
            start: span.start - span.length() / 8,
            end: span.end + span.length() / 8,
        });
        let lanes = steps.iter().enumerate().map(|(index, step)| {
            let span = TimeSpan { start: step.start.micros, end: step.end.micros };
            let bar = html! {
                rect.mark.(if step.is_cause { "cause" } else { step.severity.name() }) x=(axis.to_x(span.start)) y="5" width=(axis.compute_width(span)) height="12" {
                    title { (step.heading) ", " (self.format_span(span)) }
                }
            };
            (format!("{}. {}", index + 1, self.to_relative_path(&step.source)), bar)
        });
        self.render_lanes(axis, &lanes.collect::<Vec<_>>())
    }

    fn render_lanes(&self, axis: Axis, lanes: &[(String, Markup)]) -> Markup {
        let content = html! {
            @for (index, (name, lane)) in lanes.iter().enumerate() {
                g transform={ "translate(0 " (index as f64 * LANE_HEIGHT) ")" } {
                    text.name x=(AXIS_START_X - 8.0) y="15" { (elide_middle(name, MAX_NAME_LENGTH)) title { (name) } }
                    (lane)
                }
            }
        };
        self.render_chart(axis, lanes.len() as f64 * LANE_HEIGHT, content)
    }

    fn render_holder_bars(&self, axis: Axis, lease: &LeaseHistory) -> Markup {
        let mut names = indexmap::IndexSet::new();
        html! {
            @for holder in &lease.holders {
                @let (span, name) = (TimeSpan { start: holder.start.micros, end: holder.end.micros }, self.to_relative_path(&holder.holder));
                @let holder_source_index = self.sources.iter().position(|source| source.name == holder.holder);
                g.(self.get_colour_class(holder_source_index.or(Some(names.insert_full(name).0)))) {
                    title { (name) ", " (self.format_span(span)) }
                    rect.holder x=(axis.to_x(span.start)) y="1" width=(axis.compute_width(span)) height="15" {}
                    @let max_character_count = (axis.compute_width(span) / CHARACTER_WIDTH) as usize;
                    @if max_character_count > 12 { text.inside x=(axis.to_x(span.start) + 4.0) y="13" { (elide_middle(name, max_character_count - 5)) } }
                }
            }
        }
    }

    /// Renders a line over the span of `source`, with ticks sized by its warning and error count.
    fn render_activity(
        &self,
        axis: Axis,
        source_index: Option<usize>,
        source: &SourceSummary,
    ) -> Markup {
        let columns = source.warning_timeline.aggregate_columns(axis.0, COLUMN_COUNT);
        let start = |column: usize| {
            axis.0.start + (axis.0.length() as f64 * column as f64 / COLUMN_COUNT as f64) as Micros
        };
        html! {
            g.(self.get_colour_class(source_index)) {
                @if let Some(span) = source.span { rect x=(axis.to_x(span.start)) y="8" width=(axis.compute_width(span)) height="1.5" {} }
                @for (column, bin) in columns.iter().enumerate().filter_map(|(column, bin)| Some((column, (*bin)?))) {
                    @let height = (4.0 + 2.0 * bin.sum.log2()).min(14.0).round();
                    rect x=(axis.to_x(start(column))) y=(9.0 - height / 2.0) width="3" height=(height) {
                        title { (bin.sum) " warnings and errors at " (self.format_clock_time(bin.time)) }
                    }
                }
            }
        }
    }

    /// Underlines the bursts of `findings`.
    fn render_finding_marks<'m>(
        &self,
        axis: Axis,
        findings: impl Iterator<Item = &'m Finding>,
    ) -> Markup {
        let bursts: Vec<_> = findings
            .flat_map(|finding| finding.bursts.iter().map(move |burst| (finding, burst)))
            .take(200)
            .collect();
        html! {
            @for (finding, burst) in bursts.into_iter().rev() {
                rect.mark.(finding.severity.name()) x=(axis.to_x(burst.span.start)) y="17" width=(axis.compute_width(burst.span)) height="4" {
                    title { (finding.heading()) ", " (self.format_span(burst.span)) }
                }
            }
        }
    }
}
