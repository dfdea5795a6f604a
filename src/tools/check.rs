//! Runs the examples of rules through the engine, and compares the series with `expect`.

mod selector;

use std::fmt;

use crate::engine::{Engine, EngineConfig};
use crate::input::{Identity, StreamItem};
use crate::pipeline::{AuditMerger, Router};
use crate::rules::{Example, MetricKind, Rule};
use crate::series::{SeriesStore, format_series_name};
use crate::time::{Arrival, now};
use selector::sum_selected_series;

/// An example whose actual values differ from its expected values.
pub struct ExampleFailure<'r> {
    rule: &'r Rule,
    example: &'r Example,
    differences: Vec<String>,
    /// Every series that the example's log produced, except the record counts by level.
    recorded_series: Vec<String>,
}

/// Runs the examples of each rule for which `is_selected` returns true, with all rules loaded.
/// Returns the number of examples that passed, and the failures.
pub fn run_examples(
    config: &EngineConfig,
    is_selected: impl Fn(&Rule) -> bool,
) -> (usize, Vec<ExampleFailure<'_>>) {
    let mut engine = Engine::new(config);
    let mut passed_count = 0;
    let mut failures = Vec::new();
    for (index, rule) in config.rules.rules.iter().enumerate().filter(|(_, rule)| is_selected(rule))
    {
        for example in &rule.examples {
            let mut router = Router::new(&Identity::from_name(&example.source), config);
            for item in
                [StreamItem::Lines(example.log.as_bytes(), Arrival::Before(now())), StreamItem::End]
            {
                router.process_unobserved(item, &mut engine, 0);
            }
            let mut audit = AuditMerger::merge_single_stream(&mut router, &mut engine);
            let match_count =
                router.counters.match_counts[index] + audit.counters.match_counts[index];
            let sources = router.sources().iter().chain(&*audit.sources());
            let sources: Vec<_> = sources.map(|source| &source.state.series).collect();
            let mut lines = example.log.lines();
            let time_format_result =
                lines.try_for_each(|line| config.rules.formats.check_time(line.as_bytes()));
            let differences = find_differences(config, match_count, example, &sources);
            let differences =
                Vec::from_iter(time_format_result.err().into_iter().chain(differences));
            if differences.is_empty() {
                passed_count += 1;
            } else {
                failures.push(ExampleFailure {
                    rule,
                    example,
                    differences,
                    recorded_series: sources
                        .iter()
                        .flat_map(|series| format_recorded_series(config, series))
                        .collect(),
                });
            }
        }
    }
    (passed_count, failures)
}

fn find_differences(
    config: &EngineConfig,
    match_count: u64,
    example: &Example,
    sources: &[&SeriesStore],
) -> Vec<String> {
    if example.expected_totals.is_empty() && match_count > 0 {
        return vec![format!("matches of the rule\n    expected: 0\n    actual:   {match_count}")];
    }
    let differences = example.expected_totals.iter().filter_map(|(selector, expected)| {
        let totals = sources
            .iter()
            .map(|series| sum_selected_series(selector, &config.rules.metrics, series));
        match totals.sum::<Result<f64, _>>() {
            Ok(actual) if (actual - expected).abs() <= 1e-12 * expected.abs() => None,
            Ok(actual) => {
                Some(format!("{selector}\n    expected: {expected}\n    actual:   {actual}"))
            }
            Err(error) => Some(format!("{selector}\n    {error}")),
        }
    });
    differences.collect()
}

fn format_recorded_series(config: &EngineConfig, series: &SeriesStore) -> Vec<String> {
    let is_level_counter = |index| {
        config.rules.rules.iter().any(|rule| {
            rule.counts_by_level && rule.actions.iter().any(|action| action.target.metric == index)
        })
    };
    let mut lines = Vec::new();
    for (index, metric) in
        config.rules.metrics.iter().enumerate().filter(|(index, _)| !is_level_counter(*index))
    {
        let Some(rows) = series.get_rows(index) else { continue };
        for row in rows.live_rows() {
            let name = format_series_name(metric, rows.get_key(row));
            let values = rows.get_values(row);
            let count: f64 = values[1..].iter().sum();
            match metric.kind {
                MetricKind::Histogram if count > 0.0 => {
                    lines.push(format!("{name} count {count}, sum {}", values[0]))
                }
                MetricKind::Counter if values[0] > 0.0 => {
                    lines.push(format!("{name} {}", values[0]))
                }
                MetricKind::Gauge => lines.push(format!("{name} {}", values[0])),
                _ => {}
            }
        }
    }
    lines
}

impl fmt::Display for ExampleFailure<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "{}: an example of `{}` fails", self.example.location, self.rule.name)?;
        for difference in &self.differences {
            writeln!(formatter, "  {difference}")?;
        }
        if self.recorded_series.is_empty() {
            return writeln!(
                formatter,
                "  Nothing was recorded. `ctrlog explain --rule {}` says which condition fails.",
                self.rule.name
            );
        }
        writeln!(formatter, "  Recorded:")?;
        for series in &self.recorded_series {
            writeln!(formatter, "    {series}")?;
        }
        Ok(())
    }
}
