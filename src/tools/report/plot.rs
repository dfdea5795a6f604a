//! Draws one metric over time, with a colour for each source.

use maud::{Markup, html};

use super::axis::{AXIS_START_X, Axis, round_step, round_to_tenths};
use super::occurrences::TimeSpan;
use super::{MetricSummary, Report, format_value};
use crate::text::{self, elide_middle};
use crate::time::{Micros, to_seconds};

const PLOT_HEIGHT: f64 = 120.0;
const TOP_MARGIN: f64 = 10.0;
const COLUMN_COUNT: usize = 200;

/// One source's value in one column: a dot, or a segment of a stacked bar.
struct Point {
    source: Option<usize>,
    span: TimeSpan,
    base: f64,
    value: f64,
}

impl Report {
    /// Returns the duration of each bar in a counter's plot.
    pub(super) fn compute_bar_width(axis: Axis) -> Micros {
        round_step(axis.0.length() / 120)
    }

    /// Renders a counter as bars, and any other metric as a dot for each column's maximum.
    pub(super) fn render_plot(&self, metric: &MetricSummary, axis: Axis) -> Markup {
        let is_counter = metric.quantiles.is_none();
        let points = if is_counter { build_bars(metric, axis) } else { build_dots(metric, axis) };
        let stacked_values = || points.iter().map(|point| point.base + point.value);
        let min_value = stacked_values().fold(0.0, f64::min);
        let max_value = stacked_values().fold(0.0, f64::max);
        let step = compute_tick_step(max_value - min_value, &metric.name, is_counter);
        let range = (max_value - min_value).max(step);
        let y = |value: f64| {
            round_to_tenths(PLOT_HEIGHT - (value - min_value) / range * (PLOT_HEIGHT - TOP_MARGIN))
        };
        let ticks = (0..8)
            .map(|index| ((min_value / step).ceil() + f64::from(index)) * step)
            .take_while(|tick| *tick <= min_value + range);
        let name = |source: Option<usize>| {
            source
                .map_or("other sources", |source| self.to_relative_path(&self.sources[source].name))
        };
        let marked_findings = self.findings.iter().filter(|finding| finding.is_marked);
        let content = html! {
            @for tick in ticks {
                line.grid x1=(AXIS_START_X) x2=(axis.to_x(axis.0.end)) y1=(y(tick)) y2=(y(tick)) {}
                text.name x=(AXIS_START_X - 8.0) y=(y(tick) + 4.0) { (if is_counter { text::format_number(tick) } else { format_value(&metric.name, tick) }) }
            }
            @if self.sources.len() > 1 {
                @for (index, (source, _)) in metric.source_timelines.iter().enumerate() {
                    text.legend.(self.get_colour_class(*source)) y=(14 + 17 * index) { "■ " (elide_middle(name(*source), 26)) }
                }
            }
            @for (finding, burst) in marked_findings.flat_map(|finding| finding.bursts.iter().map(move |burst| (finding, burst))).take(60) {
                rect.mark.event.(finding.severity.name()) x=(axis.to_x(burst.span.end)) width="1.5" height=(PLOT_HEIGHT) { title { (finding.heading()) } }
            }
            @for Point { source, span, base, value } in &points {
                @let title = html! { title { (name(*source)) ": " (format_value(&metric.name, *value)) " at " (self.format_clock_time(span.start)) } };
                @if is_counter {
                    @let height = round_to_tenths((y(*base) - y(base + value)).max(1.5));
                    rect.(self.get_colour_class(*source)) x=(axis.to_x(span.start)) y=(round_to_tenths(y(*base) - height)) width=(round_to_tenths(axis.compute_width(*span) * 0.85)) height=(height) { (title) }
                } @else {
                    circle.(self.get_colour_class(*source)) cx=(axis.to_x(span.start)) cy=(y(*value)) r="2.5" { (title) }
                }
            }
        };
        self.render_chart(axis, PLOT_HEIGHT, content)
    }
}

fn build_dots(metric: &MetricSummary, axis: Axis) -> Vec<Point> {
    let bins = metric.source_timelines.iter().flat_map(|(source, timeline)| {
        timeline
            .aggregate_columns(axis.0, COLUMN_COUNT)
            .into_iter()
            .flatten()
            .map(|bin| (*source, bin))
    });
    bins.map(|(source, bin)| Point {
        source,
        span: TimeSpan::from_instant(bin.time),
        base: 0.0,
        value: bin.max,
    })
    .collect()
}

/// Builds the bar segments, stacked by source.
fn build_bars(metric: &MetricSummary, axis: Axis) -> Vec<Point> {
    let width = Report::compute_bar_width(axis);
    let first = axis.0.start.div_euclid(width);
    let last = axis.0.end.div_euclid(width);
    let (mut points, mut bases) = (Vec::new(), vec![0.0; (last - first + 1) as usize]);
    for (source, timeline) in &metric.source_timelines {
        let columns = timeline.aggregate_columns(
            TimeSpan { start: first * width, end: (last + 1) * width },
            bases.len(),
        );
        for ((bin, base), index) in columns.into_iter().zip(&mut bases).zip(first..) {
            let Some(bin) = bin else { continue };
            let span = TimeSpan { start: index * width, end: (index + 1) * width };
            points.push(Point { source: *source, span, base: *base, value: bin.sum });
            *base += bin.sum;
        }
    }
    points
}

/// Returns a round tick interval that is at least a quarter of `range`.
fn compute_tick_step(range: f64, metric: &str, is_counter: bool) -> f64 {
    let min_step = if range > 0.0 && range.is_finite() { range / 4.0 } else { 1.0 };
    if !is_counter && metric.ends_with("_seconds") && (1.0..1e9).contains(&min_step) {
        return to_seconds(round_step((min_step * 1e6) as Micros));
    }
    let power = 10f64.powf(min_step.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|step| *step >= min_step)
        .unwrap_or(10.0 * power);
    if is_counter { step.max(1.0) } else { step }
}
