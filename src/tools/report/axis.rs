//! The time axis that all SVG charts share.

use maud::{Markup, html};

use super::Report;
use super::occurrences::TimeSpan;
use crate::text;
use crate::time::{DAY, Micros, SECOND};

/// The width of every chart, and the x coordinates of the axis's start and end.
pub(super) const CHART_WIDTH: f64 = 1000.0;
pub(super) const AXIS_START_X: f64 = 250.0;
const AXIS_END_X: f64 = 965.0;
/// The height of the tick labels under a chart.
const TICK_LABEL_HEIGHT: f64 = 22.0;
/// The candidate tick intervals, in seconds.
const TICK_INTERVALS_SECONDS: [i64; 17] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400];

#[derive(Clone, Copy)]
pub(super) struct Axis(pub(super) TimeSpan);

impl Axis {
    /// Pads `span` on each side by 2% of its length, or at least 1 s.
    pub(super) fn with_padding(span: TimeSpan) -> Self {
        let padding = (span.length() / 50).max(SECOND);
        Self(TimeSpan { start: span.start - padding, end: span.end + padding })
    }

    pub(super) fn to_x(self, time: Micros) -> f64 {
        let fraction = ((time - self.0.start) as f64 / self.0.length() as f64).clamp(0.0, 1.0);
        round_to_tenths(AXIS_START_X + fraction * (AXIS_END_X - AXIS_START_X))
    }

    /// Returns the width of `span` in pixels. The minimum is 3, so that a short span is visible and
    /// its tooltip can be opened.
    pub(super) fn compute_width(self, span: TimeSpan) -> f64 {
        round_to_tenths((self.to_x(span.end) - self.to_x(span.start)).max(3.0))
    }
}

/// Rounds a coordinate to one decimal, to reduce the HTML size.
pub(super) fn round_to_tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// Returns the shortest tick interval of at least `min_step`.
pub(super) fn round_step(min_step: Micros) -> Micros {
    TICK_INTERVALS_SECONDS
        .iter()
        .map(|seconds| seconds * SECOND)
        .find(|step| *step >= min_step)
        .unwrap_or((min_step / DAY + 1) * DAY)
}

impl Report {
    /// Renders `content` in an SVG of `height`, with tick labels and shaded episodes.
    pub(super) fn render_chart(&self, axis: Axis, height: f64, content: Markup) -> Markup {
        let TimeSpan { start, end } = axis.0;
        let step = round_step(axis.0.length() / 8);
        let offset = jiff::Timestamp::from_microsecond(start)
            .map_or(0, |time| self.zone.to_offset(time).seconds());
        let first_tick = start + (-start - Micros::from(offset) * SECOND).rem_euclid(step);
        let format = match step / SECOND {
            ..60 => "%H:%M:%S",
            60..7200 => "%H:%M",
            7200..86_400 => "%b %d %H:%M",
            _ => "%F",
        };
        html! {
            svg viewBox={ "0 0 " (CHART_WIDTH) " " (height + TICK_LABEL_HEIGHT) } role="img" {
                @for span in self.top_episodes().map(|episode| episode.span()).filter(|span| span.is_near(axis.0, 0)) {
                    rect.shade x=(axis.to_x(span.start)) width=(axis.compute_width(span)) height=(height) {}
                }
                @for tick in (first_tick..=end).step_by(step as usize) {
                    line.grid x1=(axis.to_x(tick)) x2=(axis.to_x(tick)) y2=(height) {}
                    text.tick x=(axis.to_x(tick)) y=(height + 16.0) { (text::format_time(tick, &self.zone, format)) }
                }
                (content)
            }
        }
    }

    /// Returns the CSS class of a source's colour. The colours repeat after 8 sources.
    pub(super) fn get_colour_class(&self, source_index: Option<usize>) -> String {
        source_index.map_or("others".to_owned(), |source_index| format!("c{}", source_index % 8))
    }
}
