//! A report as one page that needs no network and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::axis::Axis;
use super::words::MOST_EPISODES;
use super::{Evidence, Report};
use crate::text;
use crate::time::seconds;

impl Report {
    pub fn html(&self) -> String {
        let axis = self.span().map(Axis::around);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "ctrlog report: " (self.title()) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (self.title()) }
                    p.quiet { (self.extent()) }
                    @if let Some(notice) = &self.notice { p.notice { (notice) } }
                    @for fault in &self.unread { p.notice { "Not read in full: " (fault) } }
                    (self.episode_list())
                    @if let Some(axis) = axis {
                        h2 { "Timeline" }
                        p.quiet { "A lease's bars are its holders, and a source's ticks its warnings and errors. Findings are underlined, and episodes shaded." }
                        figure.overview { (self.overview(axis)) }
                    }
                    (self.close_ups())
                    (self.finding_list())
                    @if let Some(axis) = axis { (self.plots(axis)) }
                    (self.tables())
                    footer.quiet { "Made by ctrlog " (env!("CARGO_PKG_VERSION")) "." }
                }
            }
        };
        page.into_string()
    }

    fn finding_list(&self) -> Markup {
        html! {
            h2 { "Findings" }
            @if self.findings.is_empty() { p.quiet { "None." } }
            @for (finding, more) in self.leading_findings() {
                section.finding.(finding.severity.name()) {
                    span.severity { (finding.severity.name()) }
                    div {
                        strong { (finding.heading()) } " " span.quiet { (self.details(finding)) }
                        (self.quote(&finding.evidence))
                        @if more > 0 { div.quiet { "And " (more) " more like it." } }
                    }
                }
            }
        }
    }

    fn episode_list(&self) -> Markup {
        html! {
            @if !self.episodes.is_empty() { h2 { "Episodes" } }
            @for (index, episode) in self.leading_episodes().enumerate() {
                a.finding.(episode.severity.name()) href={ "#episode-" (index) } {
                    span.severity { (episode.severity.name()) } strong { (episode.summary) }
                }
            }
            @if self.episodes.len() > MOST_EPISODES { p.quiet { "And " (self.episodes.len() - MOST_EPISODES) " lesser ones, which --json lists." } }
        }
    }

    fn close_ups(&self) -> Markup {
        html! {
            @for (index, episode) in self.leading_episodes().enumerate() {
                h3 id={ "episode-" (index) } { (episode.summary) }
                figure.close-up { (self.close_up(episode)) }
                ol.steps {
                    @for step in episode.leading_steps() {
                        li {
                            (self.clock(step.start.micros)) " " strong { (step.heading) }
                            @if step.count > 1 { span.quiet { " " (step.count) " times" } }
                            @if step.is_cause { " " span.severity.cause { "cause" } }
                            (self.quote(&step.evidence))
                        }
                    }
                }
            }
        }
    }

    fn plots(&self, axis: Axis) -> Markup {
        let per_bar = format!("per {}", text::duration(seconds(Self::bar_width(axis))));
        // A single value has no course to show.
        let mut metrics: Vec<_> = self
            .metrics
            .iter()
            .filter(|metric| {
                !metric.counts_by_level && metric.count > 1 && !metric.timeline.is_empty()
            })
            .collect();
        metrics.sort_by_key(|metric| metric.quantiles.is_none());
        html! {
            @if !metrics.is_empty() {
                h2 { "Over time" }
                p.quiet { "A dot is the greatest value at its time, and an upright line a change of leader or a crash. Point at any for its value." }
            }
            @for metric in metrics {
                figure.plot {
                    figcaption title=(metric.name) {
                        strong { (metric.title) } " " span.quiet { @if metric.quantiles.is_some() { (metric.figures()) } @else { (per_bar) } }
                    }
                    (self.plot(metric, axis))
                }
            }
        }
    }

    fn tables(&self) -> Markup {
        html! {
            @if !self.changes.is_empty() {
                h2 { "Changes from the time before" }
                table { @for change in &self.changes { tr { td title=(change.metric) { (change.title) } td { (change.figures()) } } } }
            }
            @if !self.leases.is_empty() {
                h2 { "Holders of leases" }
                table { @for lease in self.leases.iter().take(30) { tr { td.word { (lease.name) } td { (self.holders(lease)) } } } }
            }
            @if !self.objects.is_empty() {
                h2 { "Objects named most" }
                table { @for object in &self.objects { tr { td.number { (object.count) } td { (object.title) } td { (self.object(object)) } } } }
            }
            @if !self.metrics.is_empty() {
                h2 { "Metrics" }
                table {
                    @for metric in &self.metrics {
                        tr { td.word title=(metric.help) { code { (metric.name) } } td.number { (metric.total()) } td { (metric.figures()) } }
                    }
                }
            }
            @if !self.unexplained.is_empty() {
                h2 { "Warnings and errors that no rule explains" }
                table {
                    @for group in &self.unexplained {
                        tr { td.number { (group.count) @if self.unexplained_counts_are_minimums { "+" } } td.word { (group.level) } td { (self.quote(&group.evidence)) } }
                    }
                }
            }
            @if !self.not_logged.is_empty() {
                h2 { "What this log's verbosity may hide" }
                ul { @for signal in &self.not_logged { li { code { (signal.metric) } " needs " (signal.needs) } } }
            }
        }
    }

    fn quote(&self, evidence: &Evidence) -> Markup {
        html! { div.quote { span.quiet { (self.short(&evidence.file)) ":" (evidence.line) } " " (evidence.text) } }
    }
}
