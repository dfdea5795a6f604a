//! Compiles the effects of a match: `record`, `clear` and `remove`.

use indexmap::IndexMap;

use super::RuleCompiler;
use crate::record::{Unit, parse_quantity};
use crate::rules::error::RuleError;
use crate::rules::expression::Expression;
use crate::rules::file::{ActionSpec, LabelSpec, MetricKind, RuleSpec, SinceSpec};
use crate::rules::label::{Label, LabelNormalizer};
use crate::rules::rule::{Action, ActionValue, SeriesTarget};
use crate::rules::yaml::{Located, ScalarOr};

impl RuleCompiler<'_, '_> {
    pub(super) fn compile_action(
        &mut self,
        spec: &ActionSpec,
        previous: Option<&Action>,
    ) -> Result<Action, RuleError> {
        let target = self.compile_target(&spec.metric, &spec.labels)?;
        let kind = self.context.metrics.used[target.metric].kind;
        // Default to a time unit only if the metric name contains `seconds`. In any other metric,
        // `500m` may mean 500 millicores rather than 500 minutes.
        let is_seconds = spec.metric.split('_').any(|text| text == "seconds");
        let value = match &spec.value {
            Some(value) => {
                self.compile_value(value, spec.unit.or(is_seconds.then_some(Unit::S)))?
            }
            None if kind == MetricKind::Counter => ActionValue::Constant(1.0),
            None => {
                return Err(self.location.locate(&spec.metric).create_error(format!(
                    "a {} needs a `value`, such as `value: $duration`",
                    kind.name()
                )));
            }
        };
        if let Some(keep) = &spec.keep
            && kind != MetricKind::Gauge
        {
            return Err(self
                .location
                .locate(keep)
                .create_error("only a gauge can `keep` a value; remove it"));
        }
        self.context.metrics.used[target.metric].is_timestamp |= kind == MetricKind::Gauge
            && matches!(value, ActionValue::Computed(Expression::Time, _));
        let reuses_labels =
            previous.is_some_and(|previous| previous.target.labels == target.labels);
        self.context.action_count += 1;
        Ok(Action {
            normalizer_id: target
                .labels
                .iter()
                .any(|label| !label.normalizers.is_empty())
                .then_some(self.context.action_count),
            target,
            reuses_labels,
            reuses_value: previous.is_some_and(|previous| previous.value == value),
            value,
            aggregation: spec.keep.as_deref().copied().unwrap_or_default(),
        })
    }

    pub(super) fn compile_cleared_targets(
        &mut self,
        spec: &RuleSpec,
    ) -> Result<Vec<SeriesTarget>, RuleError> {
        let mut targets = spec
            .clear
            .iter()
            .map(|name| self.compile_cleared_gauge(name))
            .collect::<Result<Vec<_>, _>>()?;
        for name in &spec.remove {
            let target = self.compile_target(name, &IndexMap::new())?;
            self.context.metrics.used[target.metric].is_removable = true;
            targets.push(target);
        }
        Ok(targets)
    }

    fn compile_cleared_gauge(&mut self, name: &Located<String>) -> Result<SeriesTarget, RuleError> {
        let target = self.compile_target(name, &IndexMap::new())?;
        if self.context.metrics.used[target.metric].kind != MetricKind::Gauge {
            return Err(self.location.locate(name).create_error(
                "only a gauge can be cleared: Prometheus treats a decrease in a counter as a reset",
            ));
        }
        Ok(target)
    }

    fn compile_value(
        &mut self,
        spec: &Located<ScalarOr<SinceSpec>>,
        unit: Option<Unit>,
    ) -> Result<ActionValue, RuleError> {
        match &spec.value {
            ScalarOr::Mapping(SinceSpec { since, key_parts, subsecond }) => {
                Ok(ActionValue::Since {
                    timer: self.register_timer(since, Some(key_parts), true)?,
                    is_subsecond: *subsecond,
                })
            }
            ScalarOr::Scalar(text) => {
                match parse_quantity(text.as_bytes(), unit.unwrap_or_default()) {
                    Some(constant) => Ok(ActionValue::Constant(constant)),
                    None => Ok(ActionValue::Computed(
                        self.compile_expression(text, &self.location.locate(spec), false)?,
                        unit,
                    )),
                }
            }
        }
    }

    fn compile_target(
        &mut self,
        name: &Located<String>,
        label_specs: &IndexMap<Located<String>, ScalarOr<LabelSpec>>,
    ) -> Result<SeriesTarget, RuleError> {
        let id = self.context.metrics.intern_metric(name, &self.location)?;
        let metric = &self.context.metrics.used[id];
        // Skip the label check for a built-in rule whose metric the user redeclared, because the
        // redeclaration may have fewer labels.
        if !self.location.is_builtin() || metric.location.is_builtin() {
            for label in label_specs.keys() {
                metric.find_label_index(label, &self.location)?;
            }
        }
        let mut labels = Vec::new();
        for (label, metric_normalizer) in metric.labels.iter().zip(&metric.normalizers) {
            let entry = label_specs.iter().find(|(key, _)| key.value == *label);
            let (templates, rule_normalizer) = match entry {
                Some((_, ScalarOr::Scalar(text))) => (std::slice::from_ref(text), None),
                Some((_, ScalarOr::Mapping(spec))) => {
                    (&*spec.from, LabelNormalizer::new(spec, &self.location, self.context.limits)?)
                }
                None => (&[][..], None),
            };
            let location =
                entry.map_or(self.location.clone(), |(key, _)| self.location.locate(key));
            let mut templates = templates
                .iter()
                .map(|text| self.variables.parse_template(text))
                .collect::<Result<Vec<_>, _>>()
                .map_err(|reason| location.create_error(reason))?;
            if templates.is_empty() {
                templates.push(self.variables.create_variable_template(label));
            }
            labels.push(Label {
                templates,
                normalizers: rule_normalizer.into_iter().chain(metric_normalizer.clone()).collect(),
            });
        }
        Ok(SeriesTarget { metric: id, labels })
    }
}
