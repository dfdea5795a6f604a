//! The `explain` command: prints each record's parsed fields, matching rules and metric updates.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use crate::engine::{EngineConfig, Mismatch, Observer, SampleEvent, SkipReason, SuppressionReason};
use crate::pipeline::BatchReader;
use crate::record::{RawRecord, Record};
use crate::rules::{MetricId, MetricKind, Rule};
use crate::series::{SeriesStore, format_series_name};
use crate::text::{self, escape_unprintable};
use crate::time::Micros;

/// If `traced_rule_index` is set, also prints why each match clause of that rule does not match.
pub fn explain_records(
    mut batch: BatchReader,
    traced_rule_index: Option<usize>,
    output: impl Write,
) -> anyhow::Result<()> {
    batch.follows_pipes = true;
    let config = batch.config.clone();
    let output = std::cell::RefCell::new(output);
    let read_errors = batch.observe_streams(
        |identity| Explainer {
            source: identity.name.clone(),
            config: &config,
            traced_rule_index,
            output: &output,
            file: String::new(),
            line_number: None,
            is_before_window: false,
            result: Ok(()),
        },
        |mut router| {
            for source in router.sources() {
                std::mem::replace(&mut source.observer.result, Ok(()))?;
            }
            Ok(())
        },
    )?;
    output.into_inner().flush()?;
    read_errors.into_result()
}

struct Explainer<'e, W> {
    config: &'e EngineConfig,
    traced_rule_index: Option<usize>,
    output: &'e std::cell::RefCell<W>,
    source: String,
    file: String,
    /// The line number of the record being printed.
    line_number: Option<u64>,
    /// Whether the current record precedes `--since`, in which case it is not printed.
    is_before_window: bool,
    result: io::Result<()>,
}

impl<W: Write> Explainer<'_, W> {
    fn write_line(&mut self, text: std::fmt::Arguments) {
        if self.result.is_ok() {
            self.result = writeln!(self.output.borrow_mut(), "{text}");
        }
    }

    fn write_field(&mut self, name: &str, value: &[u8]) {
        if !value.is_empty() {
            self.write_line(format_args!("  {name:<8} {}", escape_unprintable(value)));
        }
    }
}

impl<W: Write> Observer for Explainer<'_, W> {
    fn on_file_start(&mut self, path: &Arc<Path>) {
        self.file = text::format_relative_path(path);
    }

    fn on_record_start(&mut self, raw_record: &RawRecord, time: Option<Micros>, _: &SeriesStore) {
        let time = time.map_or("no timestamp".to_owned(), |time| {
            text::format_time(time, &self.config.timestamp_defaults.zone, text::RFC_3339_FORMAT)
        });
        self.is_before_window = false;
        self.line_number = Some(raw_record.line_number);
        let file = self.file.clone();
        self.write_line(format_args!(
            "{file}:{}: {}, {}, {time}",
            raw_record.line_number,
            raw_record.header.format_name(),
            raw_record.header.level.name()
        ));
        if !raw_record.writer.name.is_empty() {
            self.write_field("source", self.source.clone().as_bytes());
        }
        Record::with_parsed(&raw_record.header, self.config.limits.json_depth, |record| {
            self.write_field("message", &record.message);
            self.write_field("caller", &record.caller);
            self.write_field("logger", &record.logger);
            for field in &record.fields {
                self.write_line(format_args!(
                    "  field    {} = {}",
                    escape_unprintable(&field.key.to_bytes()),
                    escape_unprintable(&field.value.to_bytes())
                ));
            }
        });
    }

    fn traced_rule_id(&self) -> Option<usize> {
        self.traced_rule_index
    }

    fn on_mismatch(&mut self, rule_index: usize, clause_index: usize, mismatch: &Mismatch) {
        if Some(rule_index) == self.traced_rule_index && !self.is_before_window {
            let name = &self.config.rules.rules[rule_index].name;
            self.write_line(format_args!(
                "  no match {name}, entry {}: {mismatch}",
                clause_index + 1
            ));
        }
    }

    fn on_match(&mut self, rule: &Rule, suppression_reason: Option<SuppressionReason>) {
        let suffix = match (suppression_reason, &rule.delay) {
            _ if self.is_before_window => return,
            (Some(SuppressionReason::Duplicate), _) => {
                ": duplicate event, so nothing is recorded".into()
            }
            (Some(SuppressionReason::Unchanged), _) => {
                ": the value has not changed, so nothing is recorded".into()
            }
            (Some(SuppressionReason::BelowThreshold), _) => {
                ": the match count has not exceeded the rule's threshold, so nothing is recorded"
                    .into()
            }
            (None, Some(delay)) => format!(
                ": recorded in {}, unless it is cancelled",
                text::format_duration(crate::time::to_seconds(delay.duration))
            ),
            (None, None) if !rule.canceled_delays.is_empty() => {
                ": cancels pending delayed events".into()
            }
            (None, None) => String::new(),
        };
        self.write_line(format_args!("  rule     {}{suffix}", rule.name));
    }

    fn on_record_before_window(&mut self, _: Option<Micros>) {
        self.is_before_window = true;
    }

    fn on_sample(&mut self, event: &SampleEvent, raw_record: &RawRecord) {
        if event.is_before_window {
            return;
        } else if self.line_number != Some(raw_record.line_number) {
            let file = self.file.clone();
            self.write_line(format_args!(
                "{file}:{}: the rule's delay has elapsed",
                raw_record.line_number
            ));
            self.line_number = Some(raw_record.line_number);
        }
        let metric = &self.config.rules.metrics[event.metric_id];
        let (operator, value) = match metric.kind {
            MetricKind::Counter => ("+=", event.value),
            MetricKind::Gauge => ("=", event.rows.get_values(event.row)[0]),
            MetricKind::Histogram => ("observes", event.value),
        };
        self.write_line(format_args!(
            "           {} {operator} {value}",
            format_series_name(metric, event.rows.get_key(event.row))
        ));
    }

    fn on_sample_skipped(&mut self, metric: MetricId, reason: SkipReason) {
        if self.is_before_window {
            return;
        }
        let name = &self.config.rules.metrics[metric].name;
        self.write_line(format_args!(
            "           {name}: the value is skipped ({})",
            reason.name()
        ));
    }

    fn on_record_end(&mut self, _: &RawRecord) {
        self.line_number = None;
        self.write_line(format_args!(""));
    }

    fn on_time_correction(&mut self, offset: Micros) {
        let amount = text::format_duration(crate::time::to_seconds(offset.abs()));
        let direction = if offset < 0 { "earlier" } else { "later" };
        self.write_line(format_args!("Correction from the next record: the timestamps above that have no year or time zone are {amount} {direction} than shown.\n"));
    }

    fn is_done(&self) -> bool {
        self.result.is_err()
    }
}
