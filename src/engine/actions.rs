//! Executes the actions of a rule that has matched a record.
//!
//! A match is *suppressed*, and its actions are skipped, if the rule has already matched the same
//! record or stack trace, or if `once`, `changed` or `over` rejects the match. Otherwise the
//! actions run in this order: clear series, cancel delayed samples, record samples, update timers.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::bindings::VariableResolver;
use super::deduplication::EventOccurrence;
use super::delayed::{DelayedSample, RecordOrigin};
use super::lru_map::LruMap;
use super::parsed_record::ParsedRecord;
use super::recorder::{Sample, SampleRecorder};
use super::tables::Timestamped;
use super::{Observer, SkipReason, SuppressionReason};
use crate::record::Format;
use crate::rules::{
    Action, ActionValue, ChangeGate, Deduplication, Delay, MetricKind, RateGate, Rule,
    SeriesTarget, Timer, TimerId,
};
use crate::series::LABEL_END;
use crate::time::{MINUTE, Micros, SECOND, to_seconds};

/// An audit event that precedes the last event with the same key by at least this duration
/// indicates a clock reset, and is not treated as late.
const MAX_EVENT_LATENESS: Micros = 10 * MINUTE;

pub(super) struct ActionExecutor<'f, O> {
    pub(super) recorder: SampleRecorder<'f, O>,
    pub(super) rule_id: usize,
    pub(super) parsed_record: &'f ParsedRecord<'f>,
    pub(super) resolver: VariableResolver<'f>,
    /// Reusable buffers: one for a raw key, and one for any other text.
    pub(super) key_buffers: &'f mut [Vec<u8>; 2],
    /// The most recently computed timer key, and whether all of its parts were present.
    pub(super) cached_timer_key: Option<(TimerId, (u64, bool))>,
}

impl<O: Observer> ActionExecutor<'_, O> {
    #[inline]
    pub(super) fn execute_actions(mut self) {
        let config = self.recorder.config;
        let rule = &config.rules.rules[self.rule_id];
        let suppression_reason = self.get_suppression_reason(rule);
        self.recorder.observer.on_match(rule, suppression_reason);
        if suppression_reason.is_some() {
            return;
        }
        let SampleRecorder { source, counters, observer, .. } = &mut self.recorder;
        counters.match_counts[self.rule_id] += self.parsed_record.record_count;
        if !rule.counts_by_level && !rule.actions.is_empty() {
            source.set_matched(config);
        }
        for target in &rule.cleared_targets {
            self.resolver.build_series_key(
                &target.labels,
                &mut self.key_buffers[0],
                &config.limits,
                &mut counters.limit_hits,
            );
            source.remove_series(&config.rules, target.metric, &self.key_buffers[0]);
            observer.on_series_cleared(target.metric, &source.series);
        }
        for delay in &rule.canceled_delays {
            source
                .rule_state
                .delayed_samples
                .cancel_latest(self.resolver.hash_delay_key(delay, &mut self.key_buffers[1]));
        }
        self.record_samples(rule);
        self.update_timers(rule);
    }

    #[inline]
    fn get_suppression_reason(&mut self, rule: &Rule) -> Option<SuppressionReason> {
        if !rule.counts_by_level {
            let matched_rule_ids = &mut self.recorder.source.matched_rule_ids;
            if self.parsed_record.raw_record.header.format == Format::Trace
                && matched_rule_ids.contains(&self.rule_id)
            {
                return Some(SuppressionReason::Duplicate);
            }
            matched_rule_ids.push(self.rule_id);
        }
        if rule.deduplication.as_ref().is_some_and(|once| self.check_duplicate(once)) {
            Some(SuppressionReason::Duplicate)
        } else if rule.change_gate.as_ref().is_some_and(|changed| !self.check_changed(changed)) {
            Some(SuppressionReason::Unchanged)
        } else if rule.rate_gate.as_ref().is_some_and(|over| !self.check_threshold(over)) {
            Some(SuppressionReason::BelowThreshold)
        } else {
            None
        }
    }

    fn check_duplicate(&mut self, once: &Deduplication) -> bool {
        let text = &mut self.key_buffers[1];
        let resolver = self.resolver;
        text.clear();
        for label in &once.key_parts {
            resolver.append_label(label, text);
            text.push(LABEL_END);
        }
        let key = xxh3_64(text);
        text.clear();
        if let Some(label) = &once.optional_key_part {
            resolver.append_label(label, text);
        }
        let detail_hash = (!text.is_empty()).then(|| xxh3_64(text));
        let statement = resolver.record.statement_hash();
        let occurrence = EventOccurrence {
            key,
            detail_hash,
            statement,
            record_time: self.parsed_record.time_or_fallback(),
        };
        let SampleRecorder { config, source, counters, .. } = &mut self.recorder;
        occurrence.check_duplicate(
            &mut source.rule_state.event_groups,
            once,
            &config.limits,
            &mut counters.limit_hits,
        )
    }

    fn check_changed(&mut self, changed: &ChangeGate) -> bool {
        let (key, _) = self.resolver.hash_timer_key(&changed.key_parts, &mut self.key_buffers[1]);
        let (value, _) = self
            .resolver
            .hash_timer_key(std::slice::from_ref(&changed.value), &mut self.key_buffers[1]);
        let SampleRecorder { config, source, counters, .. } = &mut self.recorder;
        let now = self.parsed_record.time_or_fallback();
        let histories = &mut source.rule_state.histories;
        let history = histories.get_or_insert_entry(
            changed.history_index,
            key,
            now.time,
            &config.limits,
            &mut counters.limit_hits,
        );
        !is_late(self.parsed_record, history.last_time()) && history.update_value(value, now)
    }

    fn check_threshold(&mut self, over: &RateGate) -> bool {
        let (key, _) = self.resolver.hash_timer_key(&over.key_parts, &mut self.key_buffers[1]);
        let now = self.parsed_record.time_or_fallback();
        let SampleRecorder { config, source, counters, .. } = &mut self.recorder;
        let histories = &mut source.rule_state.histories;
        histories
            .get_or_insert_entry(
                over.history_index,
                key,
                now.time,
                &config.limits,
                &mut counters.limit_hits,
            )
            .record_match(over, now)
    }

    #[inline]
    fn record_samples(&mut self, rule: &Rule) {
        let config = self.recorder.config;
        let mut object = Vec::new();
        if O::IS_ENABLED && !rule.object.templates.is_empty() {
            self.resolver.append_label(&rule.object, &mut object);
        }
        let mut has_key = false;
        let mut previous_value = Ok(None);
        for action in &rule.actions {
            let metric_id = action.target.metric;
            has_key &= action.reuses_labels;
            if !action.reuses_value {
                previous_value = self.compute_value(action);
            }
            let value = match previous_value {
                Ok(Some(value))
                    if value < 0.0 && config.rules.metrics[metric_id].kind != MetricKind::Gauge =>
                {
                    self.recorder.skip_sample(metric_id, SkipReason::Negative);
                    continue;
                }
                Ok(Some(value)) => value,
                Ok(None) => continue,
                Err(reason) => {
                    self.recorder.skip_sample(metric_id, reason);
                    continue;
                }
            };
            let [raw_key, key] = &mut *self.key_buffers;
            let resolver = self.resolver;
            let sample = Sample {
                metric_id,
                value,
                keep: action.aggregation,
                record_time: self.parsed_record.record_time,
                object: &object,
            };
            if let Some(delay) = &rule.delay {
                resolver.build_series_key(
                    &action.target.labels,
                    key,
                    &config.limits,
                    &mut self.recorder.counters.limit_hits,
                );
                enqueue_delayed_sample(
                    &mut self.recorder,
                    (&sample, key),
                    (delay, resolver.hash_delay_key(delay, raw_key)),
                    self.parsed_record,
                );
                continue;
            }
            if !std::mem::replace(&mut has_key, true) {
                resolver.build_raw_key(&action.target.labels, raw_key);
            }
            self.recorder.record_sample(&sample, self.parsed_record.raw_record, |recorder| {
                let cached_row = recorder.source.series.find_by_raw_key(
                    metric_id,
                    action.normalizer_id,
                    raw_key,
                );
                cached_row
                    .or_else(|| resolve_uncached_row(recorder, action, resolver, raw_key, key))
            });
        }
    }

    /// Computes the sample value of `action`. Returns `Ok(None)` if the value is the elapsed time
    /// of a timer that is not running, or that started after this late audit event.
    #[inline]
    fn compute_value(&mut self, action: &Action) -> Result<Option<f64>, SkipReason> {
        Ok(Some(match &action.value {
            ActionValue::Constant(value) => value * self.parsed_record.record_count as f64,
            ActionValue::Computed(expression, unit) => {
                let value = self
                    .resolver
                    .evaluate_expression(expression, *unit, &mut self.key_buffers[1])?
                    .to_number();
                if !value.is_finite() {
                    return Err(SkipReason::NotFinite);
                }
                value
            }
            ActionValue::Since { timer, is_subsecond } => {
                let now = self.parsed_record.record_time.ok_or(SkipReason::NoTime)?.time;
                let (key, _) = self.get_timer_key(timer);
                let start = self
                    .recorder
                    .source
                    .rule_state
                    .timer_starts
                    .get(timer.id, key)
                    .map(|start| start.time);
                if is_late(self.parsed_record, start) {
                    return Ok(None);
                }
                let Some(start) = start else { return Ok(None) };
                match now - start {
                    ..0 => return Err(SkipReason::Negative),
                    elapsed
                        if *is_subsecond
                            && elapsed % SECOND == 0
                            && self.parsed_record.raw_record.has_whole_second() =>
                    {
                        return Err(SkipReason::LowResolution);
                    }
                    elapsed => to_seconds(elapsed),
                }
            }
        }))
    }

    #[inline]
    fn update_timers(&mut self, rule: &Rule) {
        for timer in &rule.consumed_timers {
            let (key, _) = self.get_timer_key(timer);
            self.recorder
                .source
                .rule_state
                .timer_starts
                .update_table(timer.id, |timer_starts| timer_starts.remove(key));
        }
        for timer in &rule.reset_timers {
            let (key, is_complete) = self.get_timer_key(timer);
            self.recorder.source.rule_state.timer_starts.update_table(timer.id, |timer_starts| {
                if is_complete {
                    timer_starts.remove(key)
                } else {
                    *timer_starts = LruMap::default()
                }
            });
        }
        for timer in &rule.started_timers {
            if self.parsed_record.record_time.is_some() || !timer.yields_value {
                let (key, _) = self.get_timer_key(timer);
                let SampleRecorder { config, source, counters, .. } = &mut self.recorder;
                let now = self.parsed_record.time_or_fallback();
                let start = source.rule_state.timer_starts.get_or_insert_entry(
                    timer.id,
                    key,
                    now.time,
                    &config.limits,
                    &mut counters.limit_hits,
                );
                if !is_late(self.parsed_record, Some(start.time)) {
                    *start = now;
                }
            }
        }
    }

    #[inline]
    fn get_timer_key(&mut self, timer: &Timer) -> (u64, bool) {
        if let Some((id, key)) = self.cached_timer_key
            && id == timer.id
        {
            return key;
        }
        let key = self.resolver.hash_timer_key(&timer.key_parts, &mut self.key_buffers[1]);
        self.cached_timer_key = Some((timer.id, key));
        key
    }
}

/// Whether `parsed_record` is an audit event that precedes `last_time` by less than
/// `MAX_EVENT_LATENESS`. A late event is counted, but must not move a timer's start backwards.
#[inline]
fn is_late(parsed_record: &ParsedRecord, last_time: Option<Micros>) -> bool {
    parsed_record.raw_record.header.format == Format::Audit
        && last_time.is_some_and(|last_time| {
            (1..MAX_EVENT_LATENESS).contains(&(last_time - parsed_record.time_or_fallback().time))
        })
}

/// Looks up or inserts the row for a `raw_key` that is not cached, and caches the result.
#[inline(never)]
fn resolve_uncached_row<O: Observer>(
    recorder: &mut SampleRecorder<O>,
    action: &Action,
    resolver: VariableResolver,
    raw_key: &[u8],
    key: &mut Vec<u8>,
) -> Option<usize> {
    let SeriesTarget { metric, labels } = &action.target;
    let limit_hits = recorder.counters.limit_hits;
    resolver.build_series_key(
        labels,
        key,
        &recorder.config.limits,
        &mut recorder.counters.limit_hits,
    );
    let row = recorder.get_or_insert_row(*metric, key)?;
    // A key that hit a limit is not cached, because every hit must be counted. A key with
    // `LABEL_END` inside a value is not cached, because the key is ambiguous.
    let is_cacheable = recorder.counters.limit_hits == limit_hits
        && memchr::memchr_iter(LABEL_END, raw_key).count() == labels.len();
    if is_cacheable && let Some(normalization_id) = action.normalizer_id {
        recorder.source.series.cache_raw_key(*metric, normalization_id, raw_key, row);
    }
    Some(row)
}

fn enqueue_delayed_sample<O: Observer>(
    recorder: &mut SampleRecorder<O>,
    (sample, series): (&Sample, &[u8]),
    (delay, key): (&Delay, u64),
    parsed_record: &ParsedRecord,
) {
    let record_time = parsed_record.time_or_fallback();
    let raw_record = parsed_record.raw_record;
    let origin = || RecordOrigin {
        file: recorder.source.file.clone(),
        line_number: raw_record.line_number,
        text: raw_record.header.text.into(),
    };
    let delayed_sample = DelayedSample {
        key,
        due_time: record_time.time + delay.duration,
        record_time,
        metric: (sample.metric_id, recorder.config.rules.metrics[sample.metric_id].schema_hash),
        series_key: series.into(),
        value: sample.value,
        keep: sample.keep,
        origin: O::IS_ENABLED.then(origin).map(Arc::new),
    };
    recorder.source.rule_state.delayed_samples.push_sample(delayed_sample);
}
