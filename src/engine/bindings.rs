//! The values of a rule's variables for one record, and the keys built from them.
//!
//! A *raw key* contains label values before normalization, and a *series key* contains them after
//! normalization. In both keys, [`LABEL_END`] terminates each value.

use std::borrow::Cow;
use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::observer::SkipReason;
use crate::limits::{Limit, LimitHits, Limits};
use crate::record::{Record, Text, Unit, parse_quantity, parse_time, parse_unitless};
use crate::rules::{
    Delay, Expression, FieldKey, Label, Operand, Operator, Subject, Template, TemplatePart,
    Variable,
};
use crate::series::LABEL_END;
use crate::text::sanitize_label;
use crate::time::{Micros, to_seconds};

/// A stack of captured values. A later binding shadows an earlier binding of the same variable.
#[derive(Default)]
pub(super) struct Bindings {
    text: Vec<u8>,
    entries: Vec<(usize, Range<usize>)>,
    /// The elapsed time of the last `after` condition that matched.
    pub(super) elapsed: Option<Micros>,
}

impl Bindings {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Removes all but the first `len` bindings.
    #[inline]
    pub(super) fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
        self.text.truncate(self.entries.last().map_or(0, |(_, range)| range.end));
    }

    #[inline]
    pub(super) fn bind_variable(&mut self, variable: usize, value: &[u8]) {
        self.entries.push((variable, self.text.len()..self.text.len() + value.len()));
        self.text.extend_from_slice(value);
    }
}

#[inline(always)]
pub(super) fn get_field<'r>(record: &Record<'r>, key: &FieldKey) -> Option<Text<'r>> {
    record
        .path_values
        .get(key.slot)
        .copied()
        .unwrap_or_else(|| record.get_field(key.name.as_bytes()))
}

/// Returns the text of `subject` in `record`. Returns `None` for a missing field, and for `Text`,
/// `Error`, `AnyField` and `Source`, which the matcher resolves.
#[inline(always)]
pub(super) fn get_subject_text<'r>(record: &'r Record, subject: &Subject) -> Option<Cow<'r, [u8]>> {
    Some(match subject {
        Subject::Text | Subject::Error | Subject::AnyField(_) | Subject::Source => return None,
        Subject::Message | Subject::Statement => Cow::Borrowed(&*record.message),
        Subject::Caller => Cow::Borrowed(&*record.caller),
        Subject::Logger => Cow::Borrowed(&*record.logger),
        Subject::Level => Cow::Borrowed(record.level.name().as_bytes()),
        Subject::Field(key) => get_field(record, key)?.to_bytes(),
    })
}

/// Resolves `$name` variables for one rule and one record.
#[derive(Clone, Copy)]
pub(super) struct VariableResolver<'a> {
    pub(super) record: &'a Record<'a>,
    pub(super) variables: &'a [Variable],
    pub(super) bindings: &'a Bindings,
    pub(super) time: Option<Micros>,
}

impl VariableResolver<'_> {
    /// Appends the expansion of `template` to `output`. An unbound variable expands to the text of
    /// its `fallback` subject, or to an empty string if `record` has no such text.
    #[inline(always)]
    pub(super) fn expand_template(self, template: &Template, output: &mut Vec<u8>) {
        for part in &template.0 {
            match part {
                TemplatePart::Literal(text) => output.extend_from_slice(text.as_bytes()),
                TemplatePart::Variable(variable_id) => {
                    match self
                        .bindings
                        .entries
                        .iter()
                        .rfind(|(bound_id, _)| bound_id == variable_id)
                    {
                        Some((_, range)) => {
                            output.extend_from_slice(&self.bindings.text[range.clone()])
                        }
                        None => output.extend_from_slice(
                            &get_subject_text(self.record, &self.variables[*variable_id].fallback)
                                .unwrap_or_default(),
                        ),
                    }
                }
            }
        }
    }

    /// Appends the value of `label` to `output`, normalized as the rule specifies.
    #[inline]
    pub(super) fn append_label(self, label: &Label, output: &mut Vec<u8>) {
        let start = output.len();
        self.append_raw_label(label, output);
        for normalizer in &label.normalizers {
            normalizer.apply(output, start);
        }
    }

    /// Overwrites `key` with the raw key of `labels`.
    #[inline(always)]
    pub(super) fn build_raw_key(self, labels: &[Label], key: &mut Vec<u8>) {
        key.clear();
        for label in labels {
            self.append_raw_label(label, key);
            key.push(LABEL_END);
        }
    }

    #[inline(always)]
    fn append_raw_label(self, label: &Label, output: &mut Vec<u8>) {
        let start = output.len();
        for template in &label.templates {
            self.expand_template(template, output);
            if output.len() > start {
                break;
            }
        }
    }

    /// Overwrites `key` with the series key of `labels`, sanitized and truncated for exposition.
    #[inline]
    pub(super) fn build_series_key(
        self,
        labels: &[Label],
        key: &mut Vec<u8>,
        limits: &Limits,
        limit_hits: &mut LimitHits,
    ) {
        key.clear();
        for label in labels {
            let start = key.len();
            self.append_label(label, key);
            let is_printable_ascii = key[start..]
                .iter()
                .fold(true, |is_printable, byte| is_printable & (b' '..=b'~').contains(byte));
            if !is_printable_ascii || key.len() - start > limits.label_bytes {
                sanitize_label_value(key, start, limits, limit_hits);
            }
            key.push(LABEL_END);
        }
    }

    /// Evaluates `expression`. `unit` applies to numbers in the record that have no unit suffix.
    pub(super) fn evaluate_expression(
        self,
        expression: &Expression,
        unit: Option<Unit>,
        buffer: &mut Vec<u8>,
    ) -> Result<Operand, SkipReason> {
        match expression {
            Expression::Number(number) => Ok(Operand::Number(*number)),
            Expression::Time => self.time.map(Operand::Time).ok_or(SkipReason::NoTime),
            Expression::Elapsed => Ok(Operand::Number(to_seconds(
                self.time.and(self.bindings.elapsed).ok_or(SkipReason::NoTime)?,
            ))),
            Expression::Text(template) => {
                buffer.clear();
                self.expand_template(template, buffer);
                let number = || {
                    unit.map_or_else(|| parse_unitless(buffer), |unit| parse_quantity(buffer, unit))
                };
                parse_time(buffer)
                    .map(Operand::Time)
                    .or_else(|| number().map(Operand::Number))
                    .ok_or(SkipReason::Unparsable)
            }
            Expression::Binary(operator, operands) => {
                let mut evaluate_operand =
                    |index: usize| match self.evaluate_expression(&operands[index], unit, buffer) {
                        // An operand with a missing value is false, so that the other operand can still
                        // be true.
                        Err(_) if *operator == Operator::Or => Ok(Operand::Number(0.0)),
                        result => result,
                    };
                Ok(operator.apply(evaluate_operand(0)?, evaluate_operand(1)?))
            }
        }
    }

    pub(super) fn hash_delay_key(self, delay: &Delay, buffer: &mut Vec<u8>) -> u64 {
        xxh3_64_with_seed(
            &self.hash_timer_key(&delay.key_parts, buffer).0.to_le_bytes(),
            delay.rule_hash,
        )
    }

    /// Returns the hash of the expanded `templates`, and whether every expansion was non-empty.
    #[inline]
    pub(super) fn hash_timer_key(
        self,
        templates: &[Template],
        buffer: &mut Vec<u8>,
    ) -> (u64, bool) {
        buffer.clear();
        let mut is_complete = true;
        for template in templates {
            let start = buffer.len();
            self.expand_template(template, buffer);
            is_complete &= buffer.len() > start;
            buffer.push(LABEL_END);
        }
        (xxh3_64(buffer), is_complete)
    }
}

/// Makes `key[start..]` valid UTF-8 without control sequences, and truncates it to
/// `limits.label_bytes`.
#[cold]
fn sanitize_label_value(
    key: &mut Vec<u8>,
    start: usize,
    limits: &Limits,
    limit_hits: &mut LimitHits,
) {
    let value = sanitize_label(&String::from_utf8_lossy(&key[start..]), &['\n', '\t']);
    let end = value.floor_char_boundary(limits.label_bytes);
    limit_hits.add_hits(Limit::LabelBytes, u64::from(end < value.len()));
    key.truncate(start);
    key.extend_from_slice(&value.as_bytes()[..end]);
}
