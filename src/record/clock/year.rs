//! Infers the year of a timestamp that omits it, from the anchor, the configured year or the file's
//! modification time.

use super::{Clock, TimestampDefaults, to_civil_datetime};
use crate::record::timestamp::compute_midnight;
use crate::time::{Arrival, DAY, HOUR, Micros};

impl Clock {
    /// Corrects a guessed year using `dated_time`, which has an explicit year.
    pub(super) fn correct_guessed_year(&mut self, dated_time: Micros) {
        if std::mem::take(&mut self.is_year_guessed)
            && let Some((month, day, guessed_midnight)) = self.current_date.take()
            && let Some(actual_midnight) = find_nearest_midnight(month, day, dated_time)
        {
            self.apply_correction(actual_midnight - guessed_midnight);
        }
    }

    pub(super) fn resolve_midnight(
        &mut self,
        month: i8,
        day: i8,
        since_midnight: Micros,
        defaults: &TimestampDefaults,
        arrival: Arrival,
    ) -> Option<Micros> {
        if let (Some((cached_month, cached_day, midnight_time)), Some(anchor)) =
            (self.current_date, self.anchor)
            && (cached_month, cached_day) == (month, day)
            && (anchor - midnight_time).abs() < 2 * DAY
        {
            return Some(midnight_time);
        }
        let write_time = arrival.latest_time();
        let find_near_write_time = || {
            let is_within_one_day =
                |midnight_time: &Micros| (midnight_time + since_midnight - write_time).abs() < DAY;
            find_nearest_midnight(month, day, write_time).filter(is_within_one_day)
        };
        let midnight_time = match (self.anchor, defaults.year) {
            // After a long idle period, the anchor no longer determines the year.
            (Some(_), _)
                if matches!(arrival, Arrival::Live(_))
                    && let Some(midnight_time) = find_near_write_time() =>
            {
                midnight_time
            }
            (Some(anchor), _) => {
                self.resolve_midnight_near_anchor(anchor, month, day, since_midnight)?
            }
            (None, Some(year)) => find_last_midnight(month, day, compute_midnight(year, 12, 31)?)?,
            (None, None) => {
                // A local time runs up to 14 hours ahead of UTC.
                let midnight_time =
                    find_last_midnight(month, day, write_time + 15 * HOUR - since_midnight)?;
                self.is_year_guessed = true;
                midnight_time
            }
        };
        self.current_date = Some((month, day, midnight_time));
        Some(midnight_time)
    }

    /// Returns the midnight of `month` and `day` in the year nearest to `anchor`. Applies a
    /// correction if the date shows that the assumed year has the wrong leap-year status.
    fn resolve_midnight_near_anchor(
        &mut self,
        anchor: Micros,
        month: i8,
        day: i8,
        since_midnight: Micros,
    ) -> Option<Micros> {
        let nearest = find_nearest_midnight(month, day, anchor);
        if let Some((2, 28, february_28_midnight)) = self.current_date {
            // The day after 28 February shows whether the year is a leap year.
            let actual_midnight = match (
                month,
                day,
                nearest.map(|midnight_time| (midnight_time - february_28_midnight) / DAY),
            ) {
                (2, 29, days) if days != Some(1) => find_last_midnight(2, 29, february_28_midnight),
                (3, 1, Some(2))
                    if self.is_year_guessed
                        && february_28_midnight + DAY + since_midnight - anchor < HOUR =>
                {
                    find_last_midnight(3, 1, february_28_midnight)
                }
                _ => None,
            };
            if let Some(actual_midnight) = actual_midnight {
                self.apply_correction(actual_midnight - DAY - february_28_midnight);
                return Some(actual_midnight);
            }
        }
        nearest.or_else(|| find_last_midnight(month, day, anchor))
    }
}

/// Returns the midnight of `month` and `day` that is within 183 days of `time`, or `None` if there
/// is no such date.
pub(super) fn find_nearest_midnight(month: i8, day: i8, time: Micros) -> Option<Micros> {
    let year = to_civil_datetime(time).year();
    (year - 1..=year + 1)
        .filter_map(|year| compute_midnight(year, month, day))
        .find(|midnight_time| (midnight_time - time).abs() <= 183 * DAY)
}

/// Returns the last midnight of `month` and `day` at or before `time`. Searches back eight years,
/// the maximum interval between leap years.
fn find_last_midnight(month: i8, day: i8, time: Micros) -> Option<Micros> {
    let year = to_civil_datetime(time).year();
    (year - 8..=year)
        .rev()
        .filter_map(|year| compute_midnight(year, month, day))
        .find(|midnight_time| *midnight_time <= time)
}
