//! Sums the series that match a selector such as `waits_sum{verb="GET"}`.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::record::unescape_into;
use crate::rules::{Metric, MetricKind};
use crate::series::{SeriesStore, split_label_values};

static MATCHER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)^\s*(\w+)\s*=\s*"((?:[^"\\]|\\.)*)"\s*,?\s*"#).expect("a constant pattern")
});

/// Returns 0 if no series matches, and an error if `selector` is invalid for `metrics`.
pub(super) fn sum_selected_series(
    selector: &str,
    metrics: &[Metric],
    series: &SeriesStore,
) -> Result<f64, String> {
    let (name, mut label_matchers) = parse_selector(selector)
        .ok_or(r#"not a selector; write `name` or `name{label="value"}`"#)?;
    let matched_metric = metrics.iter().enumerate().find_map(|(metric_id, metric)| {
        let suffix = name.strip_prefix(&metric.name)?;
        let suffixes: &[&str] = if metric.kind == MetricKind::Histogram {
            &["_sum", "_count", "_bucket"]
        } else {
            &[""]
        };
        suffixes.contains(&suffix).then_some((metric, series.get_rows(metric_id), suffix))
    });
    let (metric, rows, suffix) = matched_metric.ok_or(
        "no rule records this metric; a histogram's name needs the suffix `_sum`, `_count` or `_bucket`",
    )?;
    let columns = match suffix {
        "_count" => 1..metric.buckets.len() + 2,
        "_bucket" => {
            let bound = label_matchers
                .extract_if(.., |(label, _)| label == "le")
                .next()
                .and_then(|(_, bound)| bound.parse::<f64>().ok());
            let index = metric
                .buckets
                .iter()
                .chain(&[f64::INFINITY])
                .position(|bucket_bound| Some(*bucket_bound) == bound);
            1..index.ok_or("`le` must be one of the metric's buckets")? + 2
        }
        _ => 0..1,
    };
    if let Some((label, _)) =
        label_matchers.iter().find(|(label, _)| !metric.labels.contains(label))
    {
        return Err(format!("the metric has no label `{label}`"));
    }
    let Some(rows) = rows else { return Ok(0.0) };
    let is_selected = |row: usize| {
        let mut labels = metric.labels.iter().zip(split_label_values(rows.get_key(row)));
        labels.all(|(name, actual)| {
            label_matchers.iter().all(|(label, expected)| label != name || expected == actual)
        })
    };
    let selected_rows = rows.live_rows().filter(|&row| is_selected(row));
    Ok(selected_rows
        .flat_map(|row| &rows.get_values(row)[columns.clone()])
        .fold(0.0, |sum, value| sum + value))
}

fn parse_selector(selector: &str) -> Option<(&str, Vec<(String, String)>)> {
    let Some((name, matchers)) = selector.trim().split_once('{') else {
        return Some((selector.trim(), Vec::new()));
    };
    let mut rest = matchers.strip_suffix('}')?.as_bytes();
    let mut label_matchers = Vec::new();
    while !rest.is_empty() {
        let (full_match, [label, escaped]) = MATCHER.captures(rest)?.extract();
        let mut value = Vec::new();
        unescape_into(escaped, &mut value);
        label_matchers
            .push((String::from_utf8(label.to_vec()).ok()?, String::from_utf8(value).ok()?));
        rest = &rest[full_match.len()..];
    }
    Some((name.trim_end(), label_matchers))
}
