//! Text formatting and item selection that the terminal and HTML renderers share.

use indexmap::IndexMap;

use super::occurrences::TimeSpan;
use super::{
    Episode, EpisodeStep, Finding, LeaseHistory, MetricChange, MetricSummary, ObjectSummary,
    Quantiles, Report,
};
use crate::text;
use crate::time::Micros;

/// Display limits. `--json` lists all items.
pub(super) const MAX_EPISODE_COUNT: usize = 8;
const MAX_STEP_COUNT: usize = 8;
const MAX_HOLDER_COUNT: usize = 6;

impl Report {
    pub(super) fn title(&self) -> String {
        match &self.sources[..] {
            [source] => source.name.clone(),
            sources => text::format_count(sources.len() as u64, "source"),
        }
    }

    /// Formats the line count and span: `120 lines, 2025-04-12 09:15:02 to 09:17:02 UTC (2m)`.
    pub(super) fn format_extent(&self) -> String {
        let lines = text::format_count(self.line_count, "line");
        self.span().map_or(lines.clone(), |TimeSpan { start, end }| {
            let first = text::format_time(start, &self.zone, "%Y-%m-%d %H:%M:%S");
            let zone = text::format_time(end, &self.zone, "%Z");
            format!(
                "{lines}, {first} to {} {zone} ({}{})",
                self.format_clock_time(end),
                text::format_duration(crate::time::to_seconds(end - start)),
                if self.year_is_assumed { "; the year is assumed" } else { "" }
            )
        })
    }

    /// Formats `time`. The date is omitted if the report starts and ends on the same calendar day.
    pub(super) fn format_clock_time(&self, time: Micros) -> String {
        let day = |time| text::format_time(time, &self.zone, "%F");
        let is_one_day = self.span().is_some_and(|span| day(span.start) == day(span.end));
        text::format_time(
            time,
            &self.zone,
            if is_one_day { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" },
        )
    }

    /// Formats `span` as `09:15:02 to 09:17:02`, or as one time if both ends are equal.
    pub(super) fn format_span(&self, span: TimeSpan) -> String {
        let from = self.format_clock_time(span.start);
        let to = self.format_clock_time(span.end);
        if from == to { from } else { format!("{from} to {to}") }
    }

    /// Returns `path` relative to the common directory of all input files.
    pub(super) fn to_relative_path<'p>(&self, path: &'p str) -> &'p str {
        path.trim_prefix(&self.common_directory)
    }

    /// The most severe episodes, in chronological order.
    pub(super) fn top_episodes(&self) -> impl Iterator<Item = &Episode> {
        let mut episodes: Vec<_> = self.episodes.iter().collect();
        episodes.sort_by_key(|episode| (episode.severity, std::cmp::Reverse(episode.steps.len())));
        episodes.truncate(MAX_EPISODE_COUNT);
        episodes.sort_by_key(|episode| episode.start.micros);
        episodes.into_iter()
    }

    /// Formats `history` as `cart-0 (09:15:02 to 09:17:02), then cart-1 (09:17:20)`.
    pub(super) fn format_holders(&self, history: &LeaseHistory) -> String {
        let omitted = history.holders.len().saturating_sub(MAX_HOLDER_COUNT);
        let holders = history.holders[omitted..].iter().map(|holder| {
            let span = TimeSpan { start: holder.start.micros, end: holder.end.micros };
            format!(
                "{} ({})",
                text::escape_unprintable(self.to_relative_path(&holder.holder).as_bytes()),
                self.format_span(span)
            )
        });
        let omitted = (omitted > 0).then(|| format!("{omitted} earlier"));
        omitted.into_iter().chain(holders).collect::<Vec<_>>().join(", then ")
    }

    /// Formats `object` as `shop/cart (deployment, in controller.log)`.
    pub(super) fn format_object(&self, object: &ObjectSummary) -> String {
        let labels = Some(join_label_values(&object.labels)).filter(|labels| !labels.is_empty());
        let source = (self.sources.len() > 1)
            .then(|| format!("in {}", self.to_relative_path(&object.source)));
        let notes: Vec<_> = labels.into_iter().chain(source).collect();
        if notes.is_empty() {
            object.name.clone()
        } else {
            format!("{} ({})", object.name, notes.join(", "))
        }
    }

    /// Formats the count, span and values of `finding`: `3 times, 09:15:02 to 09:17:02; 1m to 2m`.
    pub(super) fn format_details(&self, finding: &Finding) -> String {
        let mut details =
            if finding.count == 1 { "once".to_owned() } else { format!("{} times", finding.count) };
        if let (Some(first), Some(last)) = (&finding.first, &finding.last) {
            let span_text = self.format_span(TimeSpan { start: first.micros, end: last.micros });
            details +=
                &format!(", {}{span_text}", if span_text.contains(" to ") { "" } else { "at " });
        }
        if let (Some(min), Some(max)) = (finding.min, finding.max) {
            let min = format_value(&finding.metric, min);
            let max = format_value(&finding.metric, max);
            details += &if min == max { format!("; {max}") } else { format!("; {min} to {max}") };
        } else if (5..finding.count).contains(&finding.peak_minute_count) {
            details += &format!("; {} within one minute", finding.peak_minute_count);
        }
        if let Some(same_error_count) =
            finding.same_error_count.filter(|same_error_count| *same_error_count < finding.count)
        {
            details += &format!("; {same_error_count} of them with the quoted error");
        }
        if self.sources.len() > 1 {
            details += &format!("; in {}", self.to_relative_path(&finding.source));
        }
        details
    }

    /// Returns up to `MAX_COUNT_PER_NAME` findings of each name. The last finding of a name is
    /// paired with the number of omitted findings of that name, and the others with 0.
    pub(super) fn top_findings(&self) -> impl Iterator<Item = (&Finding, usize)> {
        const MAX_COUNT_PER_NAME: usize = 3;
        let groups = self.findings.chunk_by(|a, b| a.name == b.name);
        groups.flat_map(|group| {
            group.iter().take(MAX_COUNT_PER_NAME).enumerate().map(|(index, finding)| {
                (
                    finding,
                    if index + 1 == MAX_COUNT_PER_NAME {
                        group.len() - MAX_COUNT_PER_NAME
                    } else {
                        0
                    },
                )
            })
        })
    }
}

impl Episode {
    /// Returns up to `MAX_STEP_COUNT` steps in chronological order. The selection prefers the first
    /// step of each finding, then steps of the cause, then higher severity.
    pub(super) fn top_steps(&self) -> Vec<&EpisodeStep> {
        let mut steps: Vec<_> = self.steps.iter().enumerate().collect();
        // The first step of every finding ranks above the second step of any finding.
        let count_previous_steps = |index: usize, step: &EpisodeStep| {
            self.steps[..index]
                .iter()
                .filter(|other| other.finding == step.finding)
                .take(MAX_STEP_COUNT)
                .count()
        };
        steps.sort_by_cached_key(|&(index, step)| {
            (count_previous_steps(index, step), !step.is_cause, step.severity)
        });
        steps.truncate(MAX_STEP_COUNT);
        steps.sort_by_key(|(index, _)| *index);
        steps.into_iter().map(|(_, step)| step).collect()
    }
}

impl MetricChange {
    /// Formats the change as `from 30 to 2 a minute; mean from 2s to 7s`.
    pub(super) fn format_statistics(&self) -> String {
        let [baseline, current] = self.per_minute.map(text::format_number);
        let means = self.mean.map(|means| means.map(|mean| format_value(&self.metric, mean)));
        format!(
            "from {baseline} to {current} a minute{}",
            means.map_or(String::new(), |[baseline, current]| format!(
                "; mean from {baseline} to {current}"
            ))
        )
    }
}

impl Finding {
    pub(super) fn heading(&self) -> String {
        let subject = join_label_values(&self.labels);
        if subject.is_empty() { self.title.clone() } else { format!("{}: {subject}", self.title) }
    }
}

impl MetricSummary {
    /// Formats the quantiles as `p50 2s, p99 2.1s, max 3s`, or a counter's largest series.
    pub(super) fn format_statistics(&self) -> String {
        match &self.quantiles {
            Some(Quantiles { p50, p99, max }) => {
                let [p50, p99, max] = [p50, p99, max].map(|value| format_value(&self.name, *value));
                format!("p50 {p50}, p99 {p99}, max {max}")
            }
            None => {
                let labelled_series = self
                    .top_series
                    .iter()
                    .map(|series| (join_label_values(&series.labels), series.sum))
                    .filter(|(name, _)| !name.is_empty());
                labelled_series
                    .map(|(name, sum)| format!("{name} {}", text::format_number(sum)))
                    .collect::<Vec<_>>()
                    .join(", ")
            }
        }
    }

    /// Formats the total of a counter, or the number of recorded values of any other metric.
    pub(super) fn total(&self) -> String {
        if self.quantiles.is_some() {
            self.count.to_string()
        } else {
            text::format_number(self.sum)
        }
    }
}

fn join_label_values(labels: &IndexMap<String, String>) -> String {
    let values: Vec<_> = labels
        .values()
        .filter(|value| !value.is_empty())
        .map(|value| text::escape_unprintable(value.as_bytes()))
        .collect();
    values.join(" ")
}

/// Formats `value` as a duration if the name `metric` ends in `_seconds`, or else as a number.
pub(super) fn format_value(metric: &str, value: f64) -> String {
    if metric.ends_with("_seconds") {
        text::format_duration(value)
    } else {
        text::format_number(value)
    }
}
