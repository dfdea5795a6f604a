//! Replays each source's changes, and writes its samples step by step.

use std::io::{self, Read, Seek, SeekFrom, Write};

use foldhash::HashSet;

use super::samples::{SAMPLE_OVERHEAD_BYTES, SampleFormat, escape_string};
use super::snapshot::{Change, Row, set_or_push};
use super::{BackfillContext, StepRun};
use crate::pipeline::{SOURCE_BEHIND_METRIC, SOURCE_CAUGHT_UP_METRIC, SOURCE_PRESENT_METRIC};
use crate::rules::MetricKind;
use crate::time::{Micros, to_seconds};

/// The name, help text and value of each gauge that alerts use to check that a source is being
/// read.
const STATUS_GAUGES: [((&str, &str), u8); 3] =
    [(SOURCE_PRESENT_METRIC, 1), (SOURCE_CAUGHT_UP_METRIC, 1), (SOURCE_BEHIND_METRIC, 0)];

/// The size of a source's status gauges for one step.
pub(super) fn estimate_status_bytes(format: &SampleFormat) -> u64 {
    let samples = format_status_samples(format);
    samples.iter().map(|sample| sample.len() as u64 + SAMPLE_OVERHEAD_BYTES - 1).sum()
}

fn format_status_samples(format: &SampleFormat) -> [String; STATUS_GAUGES.len()] {
    let labels = format.format_labels(std::iter::empty());
    STATUS_GAUGES.map(|((name, _), value)| format!("{name}{{{labels}}} {value}"))
}

struct FormattedRow {
    row: Row,
    /// `name{labels}` for each sample.
    names: Vec<String>,
    /// `name{labels} value` for each sample. Empty if the row has changed since it was last
    /// formatted.
    samples: Vec<String>,
}

pub(super) struct Writer<'w, W> {
    context: &'w BackfillContext<'w>,
    output: W,
    /// The families whose `# HELP` and `# TYPE` lines have been written.
    described_families: HashSet<&'w str>,
}

impl<'w, W: Write> Writer<'w, W> {
    pub(super) fn new(context: &'w BackfillContext<'w>, output: W) -> Self {
        Self { context, output, described_families: HashSet::default() }
    }

    pub(super) fn write_source(
        &mut self,
        format: &SampleFormat,
        step_runs: &[StepRun],
    ) -> io::Result<()> {
        let metrics = &self.context.rules.metrics;
        let step = self.context.options.step;
        let mut tables: Vec<Vec<FormattedRow>> = metrics.iter().map(|_| Vec::new()).collect();
        let mut started_series = HashSet::default();
        let status_samples = format_status_samples(format);
        for step_run in step_runs {
            for change in self.read_changes(step_run)? {
                apply_change(&mut tables, change, format);
            }
            for (metric_id, (metric, table)) in metrics.iter().zip(&mut tables).enumerate() {
                let correction =
                    if metric.is_timestamp { to_seconds(step_run.correction) } else { 0.0 };
                for FormattedRow { row, names, samples } in table {
                    if !row.is_set() || !samples.is_empty() && !metric.is_timestamp {
                        continue;
                    }
                    self.write_descriptor(metric.family(), &metric.help, metric.kind)?;
                    // Each new counter or histogram series gets a zero sample one step before its
                    // first value.
                    if metric.kind != MetricKind::Gauge
                        && started_series.insert((metric_id, row.key.clone()))
                    {
                        for name in &*names {
                            writeln!(
                                self.output,
                                "{name} 0 {}",
                                to_seconds(step_run.start - step)
                            )?;
                        }
                    }
                    let pairs = names.iter().zip(format.expand_values(metric_id, &row.values));
                    *samples = pairs
                        .map(|(name, value)| format!("{name} {}", value + correction))
                        .collect();
                }
            }
            for ((name, help), _) in STATUS_GAUGES {
                self.write_descriptor(name, help, MetricKind::Gauge)?;
            }
            for index in 0..step_run.step_count as Micros {
                let samples = tables.iter().flatten().flat_map(|row| &row.samples);
                self.write_step(samples.chain(&status_samples), step_run.start + index * step)?;
            }
        }
        Ok(())
    }

    fn read_changes(&self, step_run: &StepRun) -> io::Result<Vec<Change>> {
        if step_run.length_bytes == 0 {
            return Ok(Vec::new());
        }
        let (mut bytes, mut spool) =
            (vec![0; step_run.length_bytes], self.context.spool.borrow_mut());
        spool.seek(SeekFrom::Start(step_run.offset))?;
        spool.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    fn write_descriptor(
        &mut self,
        family: &'w str,
        help: &str,
        kind: MetricKind,
    ) -> io::Result<()> {
        if self.described_families.insert(family) {
            writeln!(self.output, "# HELP {family} {}", escape_string(help))?;
            writeln!(self.output, "# TYPE {family} {}", kind.name())?;
        }
        Ok(())
    }

    fn write_step<'s>(
        &mut self,
        samples: impl Iterator<Item = &'s String>,
        time: Micros,
    ) -> io::Result<()> {
        let timestamp = format!(" {}\n", to_seconds(time));
        for sample in samples {
            self.output.write_all(sample.as_bytes())?;
            self.output.write_all(timestamp.as_bytes())?;
        }
        Ok(())
    }
}

fn apply_change(tables: &mut [Vec<FormattedRow>], change: Change, format: &SampleFormat) {
    match change {
        Change::SetRow { metric, index, row } => {
            let names = format.format_names(metric, &row.key);
            set_or_push(
                &mut tables[metric],
                index,
                FormattedRow { row, names, samples: Vec::new() },
            );
        }
        Change::SetValues { metric, index, values } => {
            let formatted = &mut tables[metric][index];
            formatted.row.values = values;
            formatted.samples.clear();
        }
        Change::Truncate { metric, row_count } => tables[metric].truncate(row_count),
    }
}
