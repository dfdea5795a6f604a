//! Validates parsed rule files against each other and resolves names to indices.
//!
//! The first pass compiles each rule. The second pass links timers, because a rule may reference a
//! timer whose starting rule is defined later.

mod conditions;
mod effects;
mod formats;
mod gates;
mod paths;

use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::error::{RuleError, SourceLocation, create_unknown_name_error};
use super::expression::Expression;
use super::file::{GaugeAggregation, MetricKind, NamedConditionsSpec, RuleSpec};
use super::findings;
use super::label::Label;
use super::metrics::MetricRegistry;
use super::pattern::Pattern;
use super::prefilter::Prefilter;
use super::resolve::{NamedItems, ParsedFile, collect_unique_items, parse_duration};
use super::rule::{Action, ActionValue, Conditions, Example, FormatSet, Rule, Timer};
use super::rule_set::Rules;
use super::state_windows::{compute_history_windows, compute_timer_windows};
use super::subject::Subject;
use super::template::{Template, Variables};
use super::yaml::Located;
use crate::limits::Limits;
use crate::record::{DeclaredFormats, Format};
use crate::time::Micros;

/// The state shared by all rules during compilation.
struct CompileContext<'a> {
    limits: &'a Limits,
    specs: &'a NamedItems<'a, RuleSpec>,
    conditions: NamedItems<'a, NamedConditionsSpec>,
    metrics: MetricRegistry,
    patterns: IndexMap<String, Pattern>,
    formats: DeclaredFormats,
    /// Maps each timer's starting rule and unparsed key (`None` for an `after` without `by`) to
    /// whether any rule reads a value from the timer.
    timers: IndexMap<(String, Option<Vec<String>>), bool>,
    history_hashes: Vec<u64>,
    /// The number of rules compiled so far that have `once`.
    deduplication_count: usize,
    action_count: u32,
    pattern_bytes: usize,
}

/// The compilation state of one rule.
struct RuleCompiler<'s, 'a> {
    context: &'s mut CompileContext<'a>,
    location: SourceLocation,
    variables: Variables,
    /// Whether named conditions, referenced by `is`, are being compiled.
    is_in_named_conditions: bool,
}

pub(super) fn compile_rules(files: &[ParsedFile], limits: &Limits) -> Result<Rules, RuleError> {
    let specs = collect_unique_items(files, "rule", |file| &file.rules, |spec| &spec.name)?;
    let metrics = MetricRegistry::from_files(files, limits)?;
    let mut pattern_bytes = 0;
    let mut context = CompileContext {
        limits,
        specs: &specs,
        conditions: collect_unique_items(
            files,
            "list of conditions",
            |file| &file.conditions,
            |spec| &spec.name,
        )?,
        metrics,
        patterns: IndexMap::new(),
        formats: formats::compile_formats(files, limits, &mut pattern_bytes)?,
        timers: IndexMap::new(),
        history_hashes: Vec::new(),
        deduplication_count: 0,
        action_count: 0,
        pattern_bytes,
    };
    let mut rules = Vec::with_capacity(specs.len());
    for (location, spec) in specs.values() {
        rules.push(
            RuleCompiler {
                context: &mut context,
                location: location.locate(&spec.name),
                variables: Variables::default(),
                is_in_named_conditions: false,
            }
            .compile_rule(spec)?,
        );
    }
    // Timers can be linked only after all rules are compiled.
    for (rule, (_, spec)) in rules.iter_mut().zip(specs.values()) {
        context.link_timers(rule, spec)?;
        rule.counts_by_level = context.is_level_counter(rule);
        rule.needs_time = context.needs_time(rule);
        // Audit events contain arbitrary error messages, so a clause matches audit events only if
        // its `format` selects them. A rule with `counts_by_level` excludes `Format::Trace`
        // instead.
        let excluded_format = if rule.counts_by_level { Format::Trace } else { Format::Audit };
        for clause in rule.clauses.iter_mut().filter(|clause| clause.formats == FormatSet::ALL) {
            clause.formats = clause.formats.without(excluded_format);
        }
    }
    let patterns: Vec<_> = context.patterns.into_values().collect();
    let audit_paths = paths::collect_audit_paths(&mut rules);
    Ok(Rules {
        prefilter: Prefilter::new(&rules, &patterns, context.formats.names().count())
            .map_err(|error| RuleError::new(format!("too many rules: {error}")))?,
        findings: findings::compile_findings(
            files,
            &context.metrics,
            limits,
            &mut context.pattern_bytes,
        )?,
        timer_windows: compute_timer_windows(&rules, context.timers.len()),
        history_windows: compute_history_windows(&rules, context.history_hashes.len()),
        has_expiring_metrics: context
            .metrics
            .used
            .values()
            .any(|metric| metric.idle_timeout.is_some()),
        metrics: context.metrics.used.into_values().collect(),
        timer_hashes: context
            .timers
            .keys()
            .map(|(rule, key_parts)| {
                xxh3_64(
                    key_parts
                        .as_ref()
                        .map_or(rule.clone(), |key_parts| {
                            format!("{rule}\n{}", key_parts.join("\n"))
                        })
                        .as_bytes(),
                )
            })
            .collect(),
        history_hashes: context.history_hashes,
        formats: context.formats,
        audit_paths,
        rules,
        patterns,
    })
}

impl CompileContext<'_> {
    fn needs_time(&self, rule: &Rule) -> bool {
        fn needs_timestamp(conditions: &Conditions) -> bool {
            conditions.after.is_some()
                || conditions
                    .when
                    .as_ref()
                    .is_some_and(|when| when.contains_expression(&Expression::Time))
                || conditions.any.iter().chain(&conditions.unless).any(needs_timestamp)
        }
        let is_timed = |action: &Action| {
            action.value.contains_expression(&Expression::Time)
                || matches!(action.value, ActionValue::Since { .. })
                || action.aggregation == GaugeAggregation::Peak
                || self.metrics.used[action.target.metric].idle_timeout.is_some()
        };
        rule.is_stateful()
            || rule.actions.iter().any(is_timed)
            || rule.conditions().any(needs_timestamp)
    }

    fn link_timers(&self, rule: &mut Rule, spec: &RuleSpec) -> Result<(), RuleError> {
        let mut variables = Variables::from(std::mem::take(&mut rule.variables));
        for (id, ((start, key_parts), &yields_value)) in self.timers.iter().enumerate() {
            let mut timer = || {
                let key = key_parts
                    .iter()
                    .flatten()
                    .map(|text| variables.parse_template(text))
                    .collect::<Result<_, _>>();
                key.map(|key| Timer { id, key_parts: key, yields_value })
                    .map_err(|reason| rule.location.create_error(reason))
            };
            if spec.reset.iter().any(|name| name.value == *start) {
                rule.reset_timers.push(timer()?);
            }
            if *start == rule.name {
                rule.started_timers.push(timer()?);
            }
        }
        let consumed_timers = rule.actions.iter().filter_map(|action| match &action.value {
            ActionValue::Since { timer, .. }
                if rule.started_timers.iter().all(|start| start.id != timer.id) =>
            {
                Some(timer.clone())
            }
            _ => None,
        });
        rule.consumed_timers = consumed_timers.collect();
        rule.variables = variables.into_list();
        Ok(())
    }

    fn is_level_counter(&self, rule: &Rule) -> bool {
        fn is_level_only(conditions: &Conditions) -> bool {
            conditions.tests.is_empty()
                && conditions.formats == FormatSet::ALL
                && conditions.when.is_none()
                && conditions.after.is_none()
                && conditions.any.iter().chain(&conditions.unless).all(is_level_only)
        }
        rule.conditions().all(is_level_only)
            && rule.variables.iter().all(|variable| variable.fallback == Subject::Level)
            && rule.actions.iter().all(|action| {
                matches!(action.value, ActionValue::Constant(_))
                    && self.metrics.used[action.target.metric].kind == MetricKind::Counter
                    && self.metrics.used[action.target.metric].idle_timeout.is_none()
            })
            && !rule.is_stateful()
            && rule.canceled_delays.is_empty()
            && rule.reset_timers.is_empty()
            && rule.cleared_targets.is_empty()
    }
}

impl RuleCompiler<'_, '_> {
    fn compile_rule(mut self, spec: &RuleSpec) -> Result<Rule, RuleError> {
        if spec.clauses.is_empty() {
            return Err(self
                .location
                .create_error("`match` is empty; give a condition, or `{}` for every record"));
        }
        for name in &spec.reset {
            self.check_rule_exists(name)?;
        }
        let mut actions = Vec::new();
        for action in spec.record.iter() {
            actions.push(self.compile_action(action, actions.last())?);
        }
        if actions.iter().any(|action| action.value.contains_expression(&Expression::Elapsed))
            && spec.clauses.iter().all(|clause| clause.after.is_none())
        {
            return Err(self.location.create_error(
                "`elapsed` is the time since the `after` rule matched; add `after` to `match`",
            ));
        }
        let examples = spec.examples.iter().map(|example| Example {
            location: self.location.locate(&example.log),
            log: example.log.value.clone(),
            source: example.source.clone().unwrap_or_else(|| "example".into()),
            expected_totals: example
                .expect
                .iter()
                .map(|(selector, total)| (selector.clone(), *total))
                .collect(),
        });
        Ok(Rule {
            name: spec.name.value.clone(),
            examples: examples.collect(),
            clauses: self.compile_clauses(&spec.clauses)?,
            unless: self.compile_clauses(&spec.unless)?,
            extract: self.compile_clauses(&spec.extract)?,
            deduplication: spec
                .once
                .as_ref()
                .map(|once| self.compile_deduplication(once, &actions))
                .transpose()?,
            change_gate: spec
                .changed
                .as_ref()
                .map(|changed| self.compile_change_gate(changed, spec))
                .transpose()?,
            rate_gate: spec
                .over
                .as_ref()
                .map(|over| self.compile_rate_gate(over, spec))
                .transpose()?,
            delay: spec.delay.as_ref().map(|_| self.compile_delay(&spec.name)).transpose()?,
            canceled_delays: spec
                .cancel
                .iter()
                .map(|name| self.compile_delay(name))
                .collect::<Result<_, _>>()?,
            object: Label {
                templates: spec
                    .object
                    .iter()
                    .map(|text| self.variables.parse_template(text))
                    .collect::<Result<_, _>>()
                    .map_err(|reason| self.location.create_error(reason))?,
                normalizers: Vec::new(),
            },
            cleared_targets: self.compile_cleared_targets(spec)?,
            consumed_timers: Vec::new(),
            actions,
            started_timers: Vec::new(),
            reset_timers: Vec::new(),
            counts_by_level: false,
            needs_time: true,
            variables: self.variables.into_list(),
            location: self.location,
        })
    }

    fn check_rule_exists(&self, name: &Located<String>) -> Result<(), RuleError> {
        let specs = self.context.specs;
        if specs.contains_key(name.as_str()) {
            return Ok(());
        }
        Err(create_unknown_name_error(
            &self.location,
            name,
            "a loaded rule",
            specs.keys().copied(),
            "give a rule's `name`",
        ))
    }

    fn register_timer(
        &mut self,
        rule: &Located<String>,
        key_parts: Option<&[Located<String>]>,
        yields_value: bool,
    ) -> Result<Timer, RuleError> {
        self.check_rule_exists(rule)?;
        let key_texts =
            key_parts.map(|key_parts| key_parts.iter().map(|text| text.value.clone()).collect());
        let entry = self.context.timers.entry((rule.value.clone(), key_texts));
        let id = entry.index();
        *entry.or_default() |= yields_value;
        Ok(Timer { id, key_parts: self.compile_key(key_parts.unwrap_or_default())?, yields_value })
    }

    fn compile_key(&mut self, key_parts: &[Located<String>]) -> Result<Vec<Template>, RuleError> {
        if let Some(constant) = key_parts.iter().find(|text| !text.contains('$')) {
            let reason =
                format!("this key is the same for every record; write `${}`", constant.value);
            return Err(self.location.locate(constant).create_error(reason));
        }
        key_parts.iter().map(|text| self.compile_template(text)).collect()
    }

    fn compile_template(&mut self, text: &Located<String>) -> Result<Template, RuleError> {
        self.variables
            .parse_template(text)
            .map_err(|reason| self.location.locate(text).create_error(reason))
    }

    fn compile_expression(
        &mut self,
        text: &str,
        location: &SourceLocation,
        is_comparison: bool,
    ) -> Result<Expression, RuleError> {
        Expression::parse(text, is_comparison, &mut self.variables)
            .map_err(|(offset, reason)| location.create_error_at_offset(text, offset, reason))
    }

    fn compile_duration(&self, text: &Located<String>) -> Result<Micros, RuleError> {
        parse_duration(text, &self.location)
    }
}
