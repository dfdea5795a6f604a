//! Evaluates a rule's conditions against a record, and binds their captures to variables.
//!
//! Conditions that do not match leave no captures in the bindings.

use super::bindings::{Bindings, VariableResolver, get_field, get_subject_text};
use super::mismatch::Mismatch;
use super::searcher::PatternSearcher;
use super::tables::StateTables;
use crate::record::{Record, RecordTime};
use crate::rules::{
    AfterCondition, Conditions, Pattern, PatternTest, Rules, Subject, Variable, VerifiedChecks,
};
use crate::time::Micros;

pub(super) struct Matcher {
    /// Indexed by pattern ID, and created on first use.
    searchers: Vec<Option<Box<PatternSearcher>>>,
    pub(super) bindings: Bindings,
    expansion_buffer: Vec<u8>,
}

/// The record and source state that conditions are evaluated against.
pub(super) struct MatchInput<'q, 'r> {
    pub(super) rules: &'r Rules,
    pub(super) variables: &'r [Variable],
    pub(super) record: &'q Record<'q>,
    pub(super) source: &'q str,
    pub(super) timer_starts: &'q StateTables<RecordTime>,
    pub(super) time: Option<Micros>,
    /// Equals `time`, or the fallback time if `time` is `None`.
    pub(super) now: Micros,
}

impl<'q, 'r: 'q> MatchInput<'q, 'r> {
    #[inline(always)]
    fn to_resolver<'v>(&self, bindings: &'v Bindings) -> VariableResolver<'v>
    where
        'q: 'v,
    {
        VariableResolver {
            record: self.record,
            variables: self.variables,
            bindings,
            time: self.time,
        }
    }
}

impl Matcher {
    pub(super) fn new(rules: &Rules) -> Self {
        Self {
            searchers: rules.patterns.iter().map(|_| None).collect(),
            bindings: Bindings::default(),
            expansion_buffer: Vec::new(),
        }
    }

    /// Binds the captures if `conditions` match, and binds nothing otherwise.
    #[inline]
    pub(super) fn match_conditions<'r>(
        &mut self,
        conditions: &'r Conditions,
        input: &MatchInput<'_, 'r>,
    ) -> Result<(), Mismatch<'r>> {
        self.match_remaining_conditions(VerifiedChecks::default(), conditions, input)
    }

    /// Like [`Self::match_conditions`], but skips the tests and exclusions that `prefilter_result`
    /// reports as verified.
    #[inline]
    pub(super) fn match_remaining_conditions<'r>(
        &mut self,
        prefilter_result: VerifiedChecks,
        conditions: &'r Conditions,
        input: &MatchInput<'_, 'r>,
    ) -> Result<(), Mismatch<'r>> {
        let binding_count = self.bindings.len();
        let result = self.evaluate_conditions(prefilter_result, conditions, input);
        if result.is_err() {
            self.bindings.truncate(binding_count);
        }
        result
    }

    /// Fails if any of `exclusions` matches. Their captures are discarded.
    #[inline]
    pub(super) fn check_exclusions<'r>(
        &mut self,
        exclusions: &'r [Conditions],
        input: &MatchInput<'_, 'r>,
    ) -> Result<(), Mismatch<'r>> {
        if exclusions.is_empty() {
            return Ok(());
        }
        let binding_count = self.bindings.len();
        let elapsed = self.bindings.elapsed;
        let matched_exclusion =
            exclusions.iter().find(|conditions| self.match_conditions(conditions, input).is_ok());
        self.bindings.elapsed = elapsed;
        let Some(matched_exclusion) = matched_exclusion else { return Ok(()) };
        self.bindings.truncate(binding_count);
        Err(Mismatch::Unless(matched_exclusion))
    }

    fn evaluate_conditions<'r>(
        &mut self,
        prefilter_result: VerifiedChecks,
        conditions: &'r Conditions,
        input: &MatchInput<'_, 'r>,
    ) -> Result<(), Mismatch<'r>> {
        let record = input.record;
        if !conditions.levels[record.level as usize] {
            return Err(Mismatch::Level);
        } else if !conditions.formats.contains(record.format_index) {
            return Err(Mismatch::Format);
        }
        for test in conditions.tests.iter().skip(prefilter_result.test_count) {
            let pattern = &input.rules.patterns[test.pattern];
            let is_match = match &test.subject {
                Subject::Field(key) => self.evaluate_test(
                    test,
                    pattern,
                    &get_field(record, key).ok_or(Mismatch::MissingField(&key.name))?.to_bytes(),
                ),
                Subject::Message => self.evaluate_test(test, pattern, &record.message),
                Subject::Source => self.evaluate_test(test, pattern, input.source.as_bytes()),
                Subject::Statement => {
                    self.evaluate_test(test, pattern, &record.message)
                        || record
                            .iter_message_suffixes()
                            .any(|remainder| self.evaluate_test(test, pattern, remainder))
                }
                Subject::Text => {
                    self.evaluate_test(test, pattern, &record.message)
                        || record
                            .field_texts()
                            .any(|text| self.evaluate_test(test, pattern, &text.to_bytes()))
                }
                Subject::Error => {
                    self.evaluate_test(test, pattern, &record.message)
                        || record
                            .error_texts()
                            .any(|text| self.evaluate_test(test, pattern, &text.to_bytes()))
                }
                Subject::AnyField(keys) => keys
                    .iter()
                    .filter_map(|key| get_field(record, key))
                    .any(|text| self.evaluate_test(test, pattern, &text.to_bytes())),
                subject => self.evaluate_test(
                    test,
                    pattern,
                    &get_subject_text(record, subject).unwrap_or_default(),
                ),
            };
            if !is_match {
                return Err(Mismatch::Pattern(&test.subject, pattern));
            }
        }
        // Usually the `after` rule has never matched, which can be checked without building a key.
        if let Some(after) = &conditions.after
            && input.timer_starts.get_entry_count(after.timer.id) == 0
        {
            return Err(Mismatch::After(after));
        }
        // `any` can read variables from `set`, and `set` can read the captures of `any`.
        self.bind_set_variables(conditions, input);
        if !conditions.any.is_empty() {
            let binding_count = self.bindings.len();
            if !conditions
                .any
                .iter()
                .any(|alternative| self.match_conditions(alternative, input).is_ok())
            {
                return Err(Mismatch::Any);
            }
            if self.bindings.len() > binding_count {
                self.bind_set_variables(conditions, input);
            }
        }
        if let Some(after) = &conditions.after {
            self.bindings.elapsed =
                Some(self.get_elapsed_time(after, input).ok_or(Mismatch::After(after))?);
        }
        if let Some(when) = &conditions.when {
            let result = input.to_resolver(&self.bindings).evaluate_expression(
                when,
                None,
                &mut self.expansion_buffer,
            );
            if !result.is_ok_and(|value| value.to_number() != 0.0) {
                return Err(Mismatch::When);
            }
        }
        self.check_exclusions(&conditions.unless[prefilter_result.exclusion_count..], input)
    }

    #[inline]
    fn bind_set_variables(&mut self, conditions: &Conditions, input: &MatchInput) {
        for (variable, template) in &conditions.assignments {
            self.expansion_buffer.clear();
            input.to_resolver(&self.bindings).expand_template(template, &mut self.expansion_buffer);
            self.bindings.bind_variable(*variable, &self.expansion_buffer);
        }
    }

    /// Returns the time since the rule `after.rule_name` matched with the same timer key. Returns
    /// `None` if there is no such match, or if the elapsed time exceeds `after.window`.
    fn get_elapsed_time(&mut self, after: &AfterCondition, input: &MatchInput) -> Option<Micros> {
        let (key, _) = input
            .to_resolver(&self.bindings)
            .hash_timer_key(&after.timer.key_parts, &mut self.expansion_buffer);
        let elapsed = input.now - input.timer_starts.get(after.timer.id, key)?.time;
        after.window.is_none_or(|within| elapsed.abs() <= within).then_some(elapsed)
    }

    #[inline(always)]
    fn evaluate_test(&mut self, test: &PatternTest, pattern: &Pattern, text: &[u8]) -> bool {
        text.len() >= pattern.min_match_length
            && pattern
                .match_literally(text)
                .unwrap_or_else(|| self.search_pattern(test, pattern, text))
    }

    fn search_pattern(&mut self, test: &PatternTest, pattern: &Pattern, text: &[u8]) -> bool {
        if pattern.is_match_all {
            for &(_, variable) in &test.captures {
                self.bindings.bind_variable(variable, text);
            }
            return true;
        }
        let searcher = &mut self.searchers[test.pattern];
        if searcher.is_none() {
            *searcher = PatternSearcher::new(pattern);
        }
        let Some(slots) = searcher.as_mut().and_then(|searcher| searcher.search(pattern, text))
        else {
            return false;
        };
        for &(group, variable) in &test.captures {
            if let (Some(start), Some(end)) = (slots[2 * group], slots[2 * group + 1]) {
                self.bindings.bind_variable(variable, &text[start.get()..end.get()]);
            }
        }
        true
    }
}
