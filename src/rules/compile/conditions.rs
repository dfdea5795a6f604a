//! Compiles the clauses of `match`, `unless` and `extract`. Identical patterns are shared.

use super::RuleCompiler;
use crate::record::Level;
use crate::rules::error::{RuleError, create_unknown_name_error};
use crate::rules::expression::Expression;
use crate::rules::file::ConditionsSpec;
use crate::rules::pattern::Pattern;
use crate::rules::rule::{AfterCondition, Conditions, FormatSet, PatternTest};
use crate::rules::subject::Subject;
use crate::rules::yaml::Located;

impl RuleCompiler<'_, '_> {
    pub(super) fn compile_clauses(
        &mut self,
        specs: &[ConditionsSpec],
    ) -> Result<Vec<Conditions>, RuleError> {
        specs.iter().map(|spec| self.compile_clause(spec)).collect()
    }

    fn compile_clause(&mut self, spec: &ConditionsSpec) -> Result<Conditions, RuleError> {
        let pair_with_subject =
            |subject, pattern| Option::as_ref(pattern).map(|pattern| (subject, pattern));
        let patterns: Vec<(Subject, &Located<String>)> = [
            pair_with_subject(Subject::Message, &spec.message),
            pair_with_subject(Subject::Statement, &spec.statement),
            pair_with_subject(Subject::Text, &spec.text),
            pair_with_subject(Subject::Error, &spec.error),
        ]
        .into_iter()
        .flatten()
        .chain(spec.fields.iter().map(|(key, pattern)| (parse_field_subject(key), pattern)))
        .chain(pair_with_subject(Subject::Caller, &spec.caller))
        .chain(pair_with_subject(Subject::Logger, &spec.logger))
        .chain(pair_with_subject(Subject::Source, &spec.source))
        .collect();
        let location = patterns
            .first()
            .map_or(self.location.clone(), |(_, pattern)| self.location.locate(pattern));
        let mut tests = patterns
            .into_iter()
            .map(|(subject, pattern)| self.compile_test(subject, pattern))
            .collect::<Result<Vec<_>, _>>()?;

        let mut levels = [true; Level::ALL.len()];
        if let Some(source) = &spec.level {
            let test = self.compile_test(Subject::Level, source)?;
            levels =
                Level::ALL.map(|level| self.context.patterns[test.pattern].is_match(level.name()));
            if !levels.contains(&true) {
                return Err(self.location.locate(source).create_error(format!(
                    "this pattern matches no level; the levels are {}",
                    Level::ALL.map(Level::name).join(", ")
                )));
            }
            if !test.captures.is_empty() {
                tests.push(test);
            }
        }
        let after = spec.after.as_ref().map(|after| {
            let window =
                after.window.as_ref().map(|window| self.compile_duration(window)).transpose()?;
            let key_parts = Some(&after.key_parts[..]).filter(|key_parts| !key_parts.is_empty());
            Ok(AfterCondition {
                rule_name: after.rule.value.clone(),
                timer: self.register_timer(&after.rule, key_parts, false)?,
                window,
            })
        });
        let after = after.transpose()?;
        let when = spec.when.as_ref().map(|text| {
            let location = self.location.locate(text);
            let when = self.compile_expression(text, &location, true)?;
            if when.contains_expression(&Expression::Elapsed) && after.is_none() {
                return Err(location.create_error(
                    "`elapsed` is the time since the `after` rule matched; add `after` to this clause",
                ));
            }
            Ok(when)
        });
        let when = when.transpose()?;
        let assignments = spec
            .set
            .iter()
            .map(|(name, text)| {
                Ok((self.variables.intern_variable(name), self.compile_template(text)?))
            })
            .collect::<Result<_, _>>()?;
        Ok(Conditions {
            location,
            levels,
            formats: spec
                .format
                .as_ref()
                .map_or(Ok(FormatSet::ALL), |source| self.compile_format_set(source))?,
            when,
            tests,
            after,
            assignments,
            any: self.compile_alternatives(spec)?,
            unless: self.compile_clauses(&spec.unless)?,
        })
    }

    fn compile_alternatives(
        &mut self,
        spec: &ConditionsSpec,
    ) -> Result<Vec<Conditions>, RuleError> {
        let Some(name) = &spec.conditions_name else { return self.compile_clauses(&spec.any) };
        if !spec.any.is_empty() {
            return Err(self.location.locate(name).create_error(
                "`is` and `any` cannot be combined; move `is` into an entry of `any`",
            ));
        } else if self.is_in_named_conditions {
            return Err(self.location.locate(name).create_error(
                "named conditions cannot use `is`; inline the referenced conditions",
            ));
        }
        let named_conditions = &self.context.conditions;
        let &(file_location, named_spec) =
            named_conditions.get(name.as_str()).ok_or_else(|| {
                create_unknown_name_error(
                    &self.location,
                    name,
                    "the name of any conditions",
                    named_conditions.keys().copied(),
                    "declare them under `conditions`",
                )
            })?;
        let location =
            std::mem::replace(&mut self.location, file_location.locate(&named_spec.name));
        self.is_in_named_conditions = true;
        let list = self.compile_clauses(&named_spec.any);
        self.location = location;
        self.is_in_named_conditions = false;
        list
    }

    fn compile_format_set(&mut self, source: &Located<String>) -> Result<FormatSet, RuleError> {
        let pattern = self.compile_test(Subject::Source, source)?.pattern;
        let pattern = &self.context.patterns[pattern];
        let names = || self.context.formats.names();
        // A plain name is compared directly, since building a regex would slow startup.
        let is_word = source.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let matches_name = |name: &str| {
            if is_word { name.contains(source.as_str()) } else { pattern.is_match(name) }
        };
        match names()
            .enumerate()
            .filter(|(_, name)| matches_name(name))
            .fold(0, |set, (index, _)| set | 1 << index)
        {
            0 => Err(self.location.locate(source).create_error(format!(
                "this pattern matches no format; the formats are {}",
                names().collect::<Vec<_>>().join(", ")
            ))),
            set => Ok(FormatSet(set)),
        }
    }

    fn compile_test(
        &mut self,
        subject: Subject,
        source: &Located<String>,
    ) -> Result<PatternTest, RuleError> {
        let patterns = &mut self.context.patterns;
        let pattern = match patterns.get_index_of(&source.value) {
            Some(id) => id,
            None => {
                patterns
                    .insert_full(
                        source.value.clone(),
                        Pattern::new(
                            source,
                            &self.location.locate(source),
                            self.context.limits,
                            &mut self.context.pattern_bytes,
                        )?,
                    )
                    .0
            }
        };
        let captures = patterns[pattern]
            .groups
            .iter()
            .map(|(name, group)| (*group, self.variables.intern_variable(name)))
            .collect();
        Ok(PatternTest { subject, pattern, captures })
    }
}

fn parse_field_subject(key: &str) -> Subject {
    if key.contains('|') {
        Subject::AnyField(key.split('|').map(Into::into).collect())
    } else {
        Subject::Field(key.into())
    }
}
