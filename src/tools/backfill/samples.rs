//! Formats a row as OpenMetrics samples. prometheus-client is not used, because it cannot encode a
//! sample's timestamp.

use crate::rules::{MetricId, MetricKind, Rules};
use crate::series::{Labels, split_label_values};

/// The size of a sample's separators and timestamp: two spaces, 10 digits and a newline.
pub(super) const SAMPLE_OVERHEAD_BYTES: u64 = 13;
const FRACTION_BYTES: u64 = 17;

pub(super) struct SampleFormat<'f> {
    pub(super) rules: &'f Rules,
    /// The source's identity labels, followed by `job` and `instance`.
    pub(super) labels: Labels,
}

impl SampleFormat<'_> {
    /// `name{labels}` for each sample of a row, in the order of [`Self::expand_values`].
    pub(super) fn format_names(&self, metric: MetricId, key: &[u8]) -> Vec<String> {
        let metric = &self.rules.metrics[metric];
        let labels = self
            .format_labels(metric.labels.iter().map(String::as_str).zip(split_label_values(key)));
        let family = metric.family();
        match metric.kind {
            MetricKind::Counter => vec![format!("{family}_total{{{labels}}}")],
            MetricKind::Gauge => vec![format!("{family}{{{labels}}}")],
            MetricKind::Histogram => {
                // As in a scrape response, a whole-number bound ends in `.0`.
                let bounds = metric.buckets.iter().map(|bound| {
                    if bound.fract() == 0.0 { format!("{bound:.1}") } else { bound.to_string() }
                });
                let buckets = bounds
                    .chain(["+Inf".to_owned()])
                    .map(|bound| format!("{family}_bucket{{le=\"{bound}\",{labels}}}"));
                let totals =
                    ["sum", "count"].map(|suffix| format!("{family}_{suffix}{{{labels}}}"));
                totals.into_iter().chain(buckets).collect()
            }
        }
    }

    /// Formats `row_labels` and then `self.labels` as comma-separated pairs, without braces.
    pub(super) fn format_labels<'l>(
        &'l self,
        row_labels: impl Iterator<Item = (&'l str, &'l str)>,
    ) -> String {
        let source_labels = self.labels.iter().map(|(name, value)| (*name, value.as_str()));
        let pairs = row_labels
            .chain(source_labels)
            .map(|(name, value)| format!("{name}=\"{}\"", escape_string(value)));
        pairs.collect::<Vec<_>>().join(",")
    }

    /// The value of each sample: for a histogram, the sum, the count and the cumulative buckets.
    pub(super) fn expand_values(
        &self,
        metric: MetricId,
        values: &[f64],
    ) -> impl Iterator<Item = f64> {
        let is_histogram = self.rules.metrics[metric].kind == MetricKind::Histogram;
        let count = is_histogram.then(|| values[1..].iter().sum());
        let buckets = values[1..].iter().scan(0.0, |total, count| {
            *total += count;
            Some(*total)
        });
        [values[0]].into_iter().chain(count).chain(buckets)
    }

    /// Estimates the output size of the samples for `values`, excluding their names and labels.
    pub(super) fn estimate_value_bytes(&self, metric: MetricId, values: &[f64]) -> u64 {
        let estimate_length = |value: f64| {
            let digit_count = u64::from((value.abs() as u64).max(1).ilog10()) + 1;
            digit_count + if value.fract() == 0.0 { 0 } else { FRACTION_BYTES }
        };
        let lengths = self.expand_values(metric, values).map(estimate_length);
        lengths.map(|length| length + SAMPLE_OVERHEAD_BYTES).sum()
    }
}

/// Escapes a label value or a help text.
pub(super) fn escape_string(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
