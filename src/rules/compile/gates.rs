//! Compiles the gates that suppress or defer a match's actions: `once`, `changed`, `over` and
//! `delay`.

use xxhash_rust::xxh3::xxh3_64;

use super::RuleCompiler;
use crate::rules::error::RuleError;
use crate::rules::file::{ChangedSpec, OnceSpec, OverSpec, RuleSpec};
use crate::rules::label::Label;
use crate::rules::resolve::parse_duration;
use crate::rules::rule::{Action, ChangeGate, Deduplication, Delay, RateGate};
use crate::rules::yaml::Located;

/// The maximum `over.count`. This many timestamps are stored per key.
const MAX_OVER_COUNT: usize = 1000;

impl RuleCompiler<'_, '_> {
    pub(super) fn compile_deduplication(
        &mut self,
        spec: &OnceSpec,
        actions: &[Action],
    ) -> Result<Deduplication, RuleError> {
        self.context.deduplication_count += 1;
        Ok(Deduplication {
            index: self.context.deduplication_count - 1,
            key_parts: spec
                .key_parts
                .iter()
                .map(|text| self.compile_deduplication_key(text, actions))
                .collect::<Result<_, _>>()?,
            optional_key_part: spec
                .optional_key_part
                .as_ref()
                .map(|text| self.compile_deduplication_key(text, actions))
                .transpose()?,
            window: self.compile_duration(&spec.window)?,
            across_statements: spec.scope.is_some(),
        })
    }

    /// Compiles `text`, one key part of `once`. If `text` contains `$`, it is a template. Otherwise
    /// `text` names a label that one of `actions` records or, if there is no such label, a
    /// variable.
    fn compile_deduplication_key(
        &mut self,
        text: &Located<String>,
        actions: &[Action],
    ) -> Result<Label, RuleError> {
        let recorded = actions.iter().find_map(|action| {
            let index = self.context.metrics.used[action.target.metric]
                .labels
                .iter()
                .position(|label| *label == text.value)?;
            Some(action.target.labels[index].clone())
        });
        match recorded {
            Some(label) => Ok(label),
            None if text.contains('$') => {
                Ok(Label { templates: vec![self.compile_template(text)?], normalizers: Vec::new() })
            }
            None => Ok(Label {
                templates: vec![self.variables.create_variable_template(text)],
                normalizers: Vec::new(),
            }),
        }
    }

    pub(super) fn compile_change_gate(
        &mut self,
        spec: &ChangedSpec,
        rule: &RuleSpec,
    ) -> Result<ChangeGate, RuleError> {
        let value = self.compile_key(std::slice::from_ref(&spec.value))?.remove(0);
        Ok(ChangeGate {
            history_index: self.register_history("changed", rule),
            value,
            key_parts: self.compile_key(&spec.key_parts)?,
        })
    }

    pub(super) fn compile_rate_gate(
        &mut self,
        spec: &OverSpec,
        rule: &RuleSpec,
    ) -> Result<RateGate, RuleError> {
        if !(1..=MAX_OVER_COUNT).contains(&*spec.count) {
            return Err(self
                .location
                .locate(&spec.count)
                .create_error(format!("`count` must be from 1 to {MAX_OVER_COUNT}")));
        }
        let window = self.compile_duration(&spec.window)?;
        let key_parts = self.compile_key(&spec.key_parts)?;
        Ok(RateGate {
            history_index: self.register_history("over", rule),
            threshold: *spec.count,
            window,
            key_parts,
        })
    }

    fn register_history(&mut self, key: &str, rule: &RuleSpec) -> usize {
        self.context.history_hashes.push(xxh3_64(format!("{key} {}", *rule.name).as_bytes()));
        self.context.history_hashes.len() - 1
    }

    /// Compiles the `delay` of the rule called `name`, using the current rule's variables.
    pub(super) fn compile_delay(&mut self, name: &Located<String>) -> Result<Delay, RuleError> {
        self.check_rule_exists(name)?;
        let (file_location, rule) = self.context.specs[name.as_str()];
        let Some(spec) = &rule.delay else {
            return Err(self
                .location
                .locate(name)
                .create_error("that rule has no `delay`, so there is nothing to cancel"));
        };
        Ok(Delay {
            rule_hash: xxh3_64(name.as_bytes()),
            duration: parse_duration(&spec.duration, file_location)?,
            key_parts: self.compile_key(&spec.key_parts)?,
        })
    }
}
