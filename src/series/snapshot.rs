//! Encodes a snapshot of all series in the Prometheus text format or OpenMetrics.
//!
//! A snapshot is an immutable copy, so encoding does not block the threads that read logs.

use std::fmt::{self, Write};
use std::io;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabel, EncodeLabelSet, LabelSetEncoder, MetricEncoder, NoLabelSet,
    prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{Generation, Rows, split_label_values};
use crate::rules::{Metric, MetricKind, Rules};

/// The names and values of labels that ctrlog adds, such as the labels that identify a source.
pub type Labels = Arc<[(&'static str, String)]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpositionFormat {
    Text,
    OpenMetrics,
}

impl ExpositionFormat {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// A copy of one source's series.
#[derive(Clone, Debug)]
pub struct SourceValues {
    pub labels: Labels,
    /// One element per metric that has a table.
    pub rows: Vec<Arc<Rows>>,
}

/// A counter or gauge that describes the exporter itself.
#[derive(Clone, Debug)]
pub struct SelfMetricFamily {
    /// The metric is a counter if its name ends in `_total`, and a gauge otherwise.
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<(Labels, f64)>,
}

#[derive(Clone, Debug)]
pub struct MetricsSnapshot {
    pub rules: Arc<Rules>,
    pub sources: Vec<SourceValues>,
    pub self_metrics: Vec<SelfMetricFamily>,
    /// Counters and histograms first exposed after this generation are encoded as zero.
    pub zero_after_generation: Option<Generation>,
}

impl MetricsSnapshot {
    /// Creates a snapshot of `sources` with empty `self_metrics` and no `zero_after_generation`.
    pub fn new(rules: &Arc<Rules>, sources: Vec<SourceValues>) -> Self {
        Self {
            rules: Arc::clone(rules),
            sources,
            self_metrics: Vec::new(),
            zero_after_generation: None,
        }
    }

    pub fn write(
        self,
        exposition_format: ExpositionFormat,
        output: &mut impl io::Write,
    ) -> io::Result<()> {
        let mut text = IoWriteAdapter { output, result: Ok(()) };
        let encoded = self.encode(exposition_format, &mut text);
        text.result.and(encoded.map_err(io::Error::other))
    }

    pub fn encode(
        self,
        exposition_format: ExpositionFormat,
        output: &mut impl Write,
    ) -> fmt::Result {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(SnapshotCollector(self, exposition_format)));
        match exposition_format {
            ExpositionFormat::Text => prometheus_text::encode(output, &registry),
            ExpositionFormat::OpenMetrics => text::encode(output, &registry),
        }
    }
}

/// Adapts an `io::Write` to `fmt::Write`, and stores any I/O error in `result`.
struct IoWriteAdapter<'a, W> {
    output: &'a mut W,
    result: io::Result<()>,
}

impl<W: io::Write> Write for IoWriteAdapter<'_, W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.result = self.output.write_all(text.as_bytes());
        self.result.as_ref().map_or(Err(fmt::Error), |()| Ok(()))
    }
}

#[derive(Debug)]
struct SnapshotCollector(MetricsSnapshot, ExpositionFormat);

impl Collector for SnapshotCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Self(snapshot, exposition_format) = self;
        let mut tables_by_shape = foldhash::HashMap::<_, Vec<_>>::default();
        for source in &snapshot.sources {
            for rows in &source.rows {
                tables_by_shape.entry(rows.shape).or_default().push((&source.labels, rows));
            }
        }
        for metric in &snapshot.rules.metrics {
            let tables = tables_by_shape.get(&metric.schema_hash).into_iter().flatten();
            let mut series = tables
                .flat_map(|&(labels, rows)| rows.live_rows().map(move |row| (labels, rows, row)))
                .peekable();
            if series.peek().is_none() {
                continue;
            }
            // prometheus-client escapes help text only in the Prometheus text format.
            let help = match exposition_format {
                ExpositionFormat::Text => metric.help.clone(),
                ExpositionFormat::OpenMetrics => {
                    metric.help.replace('\\', r"\\").replace('"', "\\\"")
                }
            };
            let mut family = encoder.encode_descriptor(
                metric.family(),
                &help,
                None,
                to_metric_type(metric.kind),
            )?;
            for (source, rows, row) in series {
                let labels = RowLabels { source, names: &metric.labels, key: rows.get_key(row) };
                let is_new = snapshot
                    .zero_after_generation
                    .is_some_and(|generation| rows.is_exposed_after(row, generation));
                encode_row(
                    &mut family.encode_family(&labels)?,
                    metric,
                    rows.get_values(row),
                    is_new,
                )?;
            }
        }
        for self_metric in
            snapshot.self_metrics.iter().filter(|self_metric| !self_metric.samples.is_empty())
        {
            let (name, kind) = match self_metric.name.strip_suffix("_total") {
                Some(name) => (name, MetricKind::Counter),
                None => (self_metric.name, MetricKind::Gauge),
            };
            let mut family =
                encoder.encode_descriptor(name, self_metric.help, None, to_metric_type(kind))?;
            for (source, value) in &self_metric.samples {
                encode_value(
                    &mut family.encode_family(&RowLabels { source, names: &[], key: &[] })?,
                    kind,
                    *value,
                )?;
            }
        }
        Ok(())
    }
}

fn to_metric_type(kind: MetricKind) -> MetricType {
    match kind {
        MetricKind::Counter => MetricType::Counter,
        MetricKind::Gauge => MetricType::Gauge,
        MetricKind::Histogram => MetricType::Histogram,
    }
}

fn encode_row(
    encoder: &mut MetricEncoder,
    metric: &Metric,
    values: &[f64],
    is_new: bool,
) -> fmt::Result {
    let get_exposed_value =
        |value: f64| if is_new && metric.kind != MetricKind::Gauge { 0.0 } else { value };
    if metric.kind != MetricKind::Histogram {
        return encode_value(encoder, metric.kind, get_exposed_value(values[0]));
    }
    let bounds = metric.buckets.iter().copied().chain([f64::INFINITY]);
    let buckets: Vec<_> =
        bounds.zip(values[1..].iter().map(|count| get_exposed_value(*count) as u64)).collect();
    encoder.encode_histogram::<NoLabelSet>(
        get_exposed_value(values[0]),
        buckets.iter().map(|(_, count)| count).sum(),
        &buckets,
        None,
    )
}

/// Encodes `value`, without a fractional part if it is an integer that fits in `u32`.
fn encode_value(encoder: &mut MetricEncoder, kind: MetricKind, value: f64) -> fmt::Result {
    let integer = value as u32;
    let is_integer = f64::from(integer) == value;
    match kind {
        MetricKind::Counter if is_integer => {
            encoder.encode_counter::<NoLabelSet, _, f64>(&integer, None)
        }
        MetricKind::Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&value, None),
        _ if is_integer => encoder.encode_gauge(&integer),
        _ => encoder.encode_gauge(&value),
    }
}

struct RowLabels<'a> {
    source: &'a Labels,
    names: &'a [String],
    key: &'a [u8],
}

impl EncodeLabelSet for RowLabels<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        let metric_labels = self.names.iter().map(String::as_str).zip(split_label_values(self.key));
        let source = self.source.iter().map(|(name, value)| (*name, value.as_str()));
        metric_labels.chain(source).try_for_each(|label| label.encode(encoder.encode_label()))
    }
}
