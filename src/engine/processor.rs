//! Processes the records of one source: finds the matching rules and executes their actions.
//!
//! The *fast path* counts records per level and applies the level-only rules in bulk, on flush. The
//! *slow path* applies the level-only rules to each record. The slow path is used with an observer,
//! a time window or the exhaustive strategy.

use super::actions::ActionExecutor;
use super::bindings::VariableResolver;
use super::matcher::MatchInput;
use super::parsed_record::ParsedRecord;
use super::recorder::SampleRecorder;
use super::tables::MAX_RECORD_DELAY;
use super::{
    ActivityCounters, Engine, EngineConfig, MatchStrategy, Observer, ScratchState, SourceState,
};
use crate::limits::Limit;
use crate::record::{Format, Level, RawRecord, Record, RecordTime};
use crate::rules::{Candidate, VerifiedChecks};
use crate::time::{Arrival, Micros, SECOND, to_seconds};

/// The maximum time by which one API server writes audit events out of order.
const MAX_AUDIT_REORDER_TIME: Micros = 20 * SECOND;

/// Borrows an engine and the state of one source to process its records.
pub struct SourceProcessor<'p, O> {
    pub engine: &'p mut Engine,
    /// The source's name, for rules with a `source` condition.
    pub source_name: &'p str,
    pub source: &'p mut SourceState,
    pub counters: &'p mut ActivityCounters,
    pub arrival: Arrival,
    pub observer: &'p mut O,
}

impl<O: Observer> SourceProcessor<'_, O> {
    /// Applies the rules to `raw_record`. Level-only rules may be deferred until [`Self::flush`].
    #[inline(always)]
    pub fn process_record(&mut self, raw_record: &RawRecord) {
        let Engine { config, scratch } = &mut *self.engine;
        let has_clock_changed =
            self.source.clock.observe_record(raw_record, &config.timestamp_defaults, self.arrival);
        config.rules.prefilter.search(raw_record, &mut scratch.search);
        if has_clock_changed {
            self.apply_clock_update(raw_record.header.format);
        }
        let is_record = raw_record.header.format != Format::Trace;
        if is_record {
            self.source.matched_rule_ids.clear();
        }
        if O::IS_ENABLED || self.engine.scratch.needs_slow_path {
            return self.process_record_slow_path(raw_record);
        }
        self.source.pending_level_counts[raw_record.header.level as usize] +=
            u64::from(is_record && !raw_record.is_derived);
        let Engine { config, scratch: ScratchState { search, .. } } = &*self.engine;
        if !search.candidates.is_empty() {
            let needs_time = self.source.has_delayed_samples()
                || search.candidates.iter().any(|&(rule, _)| config.rules.rules[rule].needs_time);
            let record_time = if needs_time { self.get_record_time(raw_record) } else { None };
            self.release_due_samples(RecordTime::from_time_or_line(record_time, raw_record).time);
            self.evaluate_candidates(raw_record, record_time);
        }
    }

    /// Records the delayed samples that are due before `now`.
    #[inline]
    pub fn release_due_samples(&mut self, now: Micros) {
        if self.source.has_delayed_samples() {
            let Self { engine, source, counters, arrival, observer, .. } = self;
            SampleRecorder {
                config: &engine.config,
                source,
                counters,
                arrival: *arrival,
                observer: *observer,
            }
            .release_due_samples(now);
        }
    }

    /// Advances log time to `idle_time` after the last record. Returns whether any series changed.
    pub fn advance_idle_time(&mut self, idle_time: Micros) -> bool {
        let EngineConfig { rules, timestamp_defaults, window, .. } = &self.engine.config;
        let SourceState { series, rule_state, .. } = &*self.source;
        let delayed_count = rule_state.delayed_samples.len();
        if !series.has_pending_expiry() && delayed_count == 0 && !rule_state.has_many_entries() {
            return false;
        }
        let now = self.source.clock.get_last_time(timestamp_defaults).map(|last_record_time| {
            last_record_time.min(window.until.unwrap_or(last_record_time)) + idle_time
        });
        if let Some(now) = now {
            self.source.rule_state.prune_expired_entries(now - MAX_RECORD_DELAY);
        }
        // In a log without timestamps, the time of a sample is its arrival time.
        let has_expired =
            self.source.expire_series(rules, now.unwrap_or(self.arrival.latest_time() + idle_time));
        self.release_due_samples(now.unwrap_or(if idle_time > 0 {
            Micros::MAX
        } else {
            Micros::MIN
        }));
        has_expired || delayed_count != self.source.rule_state.delayed_samples.len()
    }

    /// Applies the level-only rules to the records counted since the previous flush.
    pub fn flush(&mut self) {
        let record_time =
            self.source.first_pending_time.map(|time| RecordTime { time, is_inferred: false });
        for (level, record_count) in
            Level::ALL.into_iter().zip(std::mem::take(&mut self.source.pending_level_counts))
        {
            if record_count > 0 {
                self.count_by_level(&RawRecord::from_level(level), record_time, record_count);
            }
        }
        self.source.first_pending_time = None;
        self.advance_idle_time(0);
    }

    fn process_record_slow_path(&mut self, raw_record: &RawRecord) {
        let record_time = self.get_record_time(raw_record);
        let time = record_time.map(|record_time| record_time.time);
        let window = self.engine.config.window;
        if window.is_after_end(time) {
            return;
        }
        self.release_due_samples(RecordTime::from_time_or_line(record_time, raw_record).time);
        if window.is_before_start(time) {
            self.counters.untimestamped_count += u64::from(time.is_none());
            self.observer.on_record_before_window(time);
        } else {
            self.observer.on_record_start(raw_record, time, &self.source.series);
        }
        let Engine { config, scratch } = &mut *self.engine;
        let rules = &config.rules;
        let candidates = &mut scratch.search.candidates;
        if scratch.strategy == MatchStrategy::Exhaustive {
            *candidates = rules.iter_clauses().collect();
            candidates
                .retain(|&(rule, _)| !(raw_record.is_derived && rules.rules[rule].counts_by_level));
        } else {
            if let Some(traced_rule_id) = self
                .observer
                .traced_rule_id()
                .filter(|&traced_rule_id| !rules.rules[traced_rule_id].counts_by_level)
            {
                candidates.retain(|&(rule, _)| rule != traced_rule_id);
                candidates.extend(rules.iter_clauses().filter(|&(rule, _)| rule == traced_rule_id));
                candidates.sort_unstable();
            }
            if raw_record.header.format != Format::Trace && !raw_record.is_derived {
                self.count_by_level(raw_record, record_time, 1);
            }
        }
        if !self.engine.scratch.search.candidates.is_empty() {
            self.evaluate_candidates(raw_record, record_time);
        }
        if !window.is_before_start(time) {
            self.observer.on_record_end(raw_record);
        }
    }

    fn count_by_level(
        &mut self,
        raw_record: &RawRecord,
        record_time: Option<RecordTime>,
        record_count: u64,
    ) {
        let record = Record { level: raw_record.header.level, ..Record::default() };
        let clauses = std::mem::take(&mut self.engine.scratch.level_only_clauses);
        self.evaluate_rules(
            &clauses,
            &ParsedRecord {
                raw_record,
                record: &record,
                record_time,
                record_count,
                is_prefiltered: false,
            },
        );
        self.engine.scratch.level_only_clauses = clauses;
    }

    fn get_record_time(&self, raw_record: &RawRecord) -> Option<RecordTime> {
        self.source.clock.get_record_time(
            raw_record,
            &self.engine.config.timestamp_defaults,
            self.arrival,
        )
    }

    /// Applies the clock's latest correction and time to the source's state.
    #[inline(never)]
    fn apply_clock_update(&mut self, format: Format) {
        let source = &mut *self.source;
        let rules = &self.engine.config.rules;
        if let Some(offset) = source.clock.take_correction() {
            source.rule_state.correct_times(offset);
            source.first_pending_time = source.first_pending_time.map(|time| time + offset);
            source.series.correct_times(offset);
            for (metric_id, _) in
                rules.metrics.iter().enumerate().filter(|(_, metric)| metric.is_timestamp)
            {
                source.series.shift_gauge(metric_id, to_seconds(offset));
            }
            self.observer.on_time_correction(offset);
        }
        if let Some(now) = source.clock.approximate_time() {
            let previous_time = std::mem::replace(&mut source.last_timestamp, now);
            self.counters.time_regression_count +=
                u64::from(format == Format::Audit && now + MAX_AUDIT_REORDER_TIME < previous_time);
            source.first_pending_time.get_or_insert(now);
            source.rule_state.expire_entries(now);
            if rules.has_expiring_metrics && !self.engine.config.window.is_after_end(Some(now)) {
                source.expire_series(rules, now);
            }
        }
    }

    #[inline(never)]
    fn evaluate_candidates(&mut self, raw_record: &RawRecord, record_time: Option<RecordTime>) {
        let Engine { config, scratch } = &mut *self.engine;
        let mut candidates = std::mem::take(&mut scratch.search.candidates);
        let mut message = std::mem::take(&mut scratch.message_buffer);
        let recycled_record = std::mem::take(&mut scratch.record);
        let rules = &*config.rules;
        let mut is_prefiltered = false;
        let record = match &rules.audit_paths {
            Some(paths)
                if raw_record.header.format == Format::Audit
                    && scratch.strategy != MatchStrategy::Exhaustive =>
            {
                let record = Record::from_paths(
                    &raw_record.header,
                    paths,
                    recycled_record,
                    &mut scratch.marks,
                );
                is_prefiltered = self.observer.traced_rule_id().is_none();
                if is_prefiltered {
                    rules.prefilter.field_prefilter.filter_candidates(
                        &record,
                        &rules.patterns,
                        &mut candidates,
                    );
                }
                record
            }
            _ => Record::parse(
                &raw_record.header,
                config.limits.json_depth,
                recycled_record,
                &mut message,
            ),
        };
        self.counters.limit_hits.add_hits(Limit::JsonDepth, u64::from(record.is_too_deep));
        self.evaluate_rules(
            &candidates,
            &ParsedRecord {
                raw_record,
                record: &record,
                record_time,
                record_count: 1,
                is_prefiltered,
            },
        );
        let scratch = &mut self.engine.scratch;
        scratch.record = record.recycle();
        scratch.search.candidates = candidates;
        scratch.message_buffer = message;
    }

    fn evaluate_rules(&mut self, candidates: &[Candidate], parsed_record: &ParsedRecord) {
        for clauses in candidates.chunk_by(|left, right| left.0 == right.0) {
            let rule_id = clauses[0].0;
            if !self.match_rule(rule_id, clauses, parsed_record) {
                continue;
            }
            let Engine { config, scratch } = &mut *self.engine;
            let variables = &config.rules.rules[rule_id].variables;
            let time = parsed_record.record_time.map(|record_time| record_time.time);
            let resolver = VariableResolver {
                record: parsed_record.record,
                variables,
                bindings: &scratch.matcher.bindings,
                time,
            };
            let recorder = SampleRecorder {
                config,
                source: self.source,
                counters: self.counters,
                arrival: self.arrival,
                observer: self.observer,
            };
            ActionExecutor {
                recorder,
                rule_id,
                parsed_record,
                resolver,
                key_buffers: &mut scratch.key_buffers,
                cached_timer_key: None,
            }
            .execute_actions();
        }
    }

    /// Returns whether one of `clauses` of rule `rule_id` matches and the rule's `unless` does not.
    /// On a match, the captures are stored in the matcher's `bindings`.
    #[inline]
    fn match_rule(
        &mut self,
        rule_id: usize,
        clauses: &[Candidate],
        parsed_record: &ParsedRecord,
    ) -> bool {
        let rules = &*self.engine.config.rules;
        let matcher = &mut self.engine.scratch.matcher;
        let rule = &rules.rules[rule_id];
        let input = MatchInput {
            rules,
            variables: &rule.variables,
            record: parsed_record.record,
            source: self.source_name,
            timer_starts: &self.source.rule_state.timer_starts,
            time: parsed_record.record_time.map(|record_time| record_time.time),
            now: parsed_record.time_or_fallback().time,
        };
        matcher.bindings.truncate(0);
        matcher.bindings.elapsed = None;
        for &(_, clause_index) in clauses {
            let prefilter_result = if parsed_record.is_prefiltered {
                rules.prefilter.field_prefilter.get_verified_checks(rule_id, clause_index)
            } else {
                VerifiedChecks::default()
            };
            if let Err(mismatch) = matcher.match_remaining_conditions(
                prefilter_result,
                &rule.clauses[clause_index],
                &input,
            ) {
                self.observer.on_mismatch(rule_id, clause_index, &mismatch);
                continue;
            }
            if let Err(mismatch) = matcher.check_exclusions(&rule.unless, &input) {
                self.observer.on_mismatch(rule_id, clause_index, &mismatch);
                return false;
            }
            for conditions in &rule.extract {
                if matcher.match_conditions(conditions, &input).is_ok() {
                    break;
                }
            }
            return true;
        }
        false
    }
}
