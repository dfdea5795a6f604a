//! Infers the UTC offset of a timestamp without a time zone, from its delivery time or an adjacent
//! record.

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{Clock, TimestampDefaults, to_civil_datetime};
use crate::record::timestamp::ParsedTimestamp;
use crate::time::{Arrival, HOUR, MINUTE, Micros, SECOND};

/// Every time zone's UTC offset is a multiple of this duration.
const OFFSET_GRANULARITY: Micros = HOUR / 4;
/// The maximum delay between a timestamp and its delivery that confirms an offset.
const MAX_DELIVERY_DELAY: Micros = 10 * SECOND;
/// The maximum delay between a record's timestamp and the container runtime's timestamp for which
/// an unconfirmed UTC offset is still learned.
const MAX_RUNTIME_DELAY: Micros = 5 * MINUTE;

impl Clock {
    pub(super) fn get_utc_offset(
        &self,
        local_time: Micros,
        defaults: &TimestampDefaults,
    ) -> Micros {
        self.learned_offset
            .unwrap_or_else(|| self.get_configured_offset(local_time, &defaults.zone))
    }

    /// Learns the UTC offset of `local_time` from `runtime_time`, or else from a live `arrival`
    /// time. Returns whether the offset is confirmed.
    pub(super) fn infer_offset_from_delivery(
        &mut self,
        local_time: Micros,
        runtime_time: Option<Micros>,
        defaults: &TimestampDefaults,
        arrival: Arrival,
    ) -> bool {
        let ((Some(received_time), _) | (None, Arrival::Live(received_time))) =
            (runtime_time, arrival)
        else {
            return self.is_offset_confirmed;
        };
        let Some((observed_offset, residual)) = round_to_offset(local_time - received_time) else {
            return false;
        };
        let is_confirmed = residual.abs() <= MAX_DELIVERY_DELAY;
        if !is_confirmed
            && (self.is_offset_confirmed
                || runtime_time.is_none()
                || !(-MAX_RUNTIME_DELAY..0).contains(&residual))
        {
            return false;
        }
        let assumed_offset = self.get_utc_offset(local_time, defaults);
        if observed_offset != assumed_offset
            && let Some(anchor) = self.anchor
        {
            // Either the writer's UTC offset changed and earlier times are valid, or
            // `assumed_offset` was wrong and earlier times need a correction.
            let distance_to_anchor = |offset: Micros| (local_time - offset - anchor).abs();
            let clock_changed = match (self.is_offset_confirmed, runtime_time) {
                (true, Some(_)) => true,
                (true, None) => {
                    distance_to_anchor(observed_offset) < distance_to_anchor(assumed_offset)
                }
                (false, _) => distance_to_anchor(observed_offset) < OFFSET_GRANULARITY / 3,
            };
            if !clock_changed {
                self.apply_correction(assumed_offset - observed_offset);
            }
        }
        self.set_learned_offset(observed_offset, local_time, defaults);
        self.is_offset_confirmed |= is_confirmed;
        is_confirmed
    }

    /// Learns the UTC offset from `timestamp` and `last_timestamp`, if exactly one of the two has a
    /// time zone.
    pub(super) fn infer_offset_from_previous(
        &mut self,
        timestamp: ParsedTimestamp,
        defaults: &TimestampDefaults,
    ) -> Option<()> {
        let previous = ParsedTimestamp::parse(self.last_timestamp.as_bytes())?;
        let is_zoned = timestamp.to_utc().is_some();
        let (zoned, zoneless) =
            if is_zoned { (timestamp, previous) } else { (previous, timestamp) };
        if zoneless.to_utc().is_some() {
            return None;
        }
        let local_time = self.get_local_time(zoneless)?;
        let time_difference = local_time - zoned.to_utc()?;
        let assumed_offset = self.get_utc_offset(local_time, defaults);
        let observed_offset = if zoned.utc_offset != 0
            && (time_difference - zoned.utc_offset).abs() < (time_difference - assumed_offset).abs()
        {
            // All loggers of a program use the same time zone.
            zoned.utc_offset
        } else {
            // A forward jump of exactly an hour may be an idle period, but a backward jump
            // indicates a wrong UTC offset.
            let (observed_offset, _) =
                round_to_offset(time_difference).filter(|(_, residual)| {
                    residual.abs() <= MAX_DELIVERY_DELAY && !self.is_offset_confirmed
                })?;
            let is_backwards = (observed_offset > assumed_offset) == is_zoned;
            (observed_offset == assumed_offset || is_backwards || !self.has_inferred)
                .then_some(observed_offset)?
        };
        if !std::mem::replace(&mut self.is_offset_confirmed, true) {
            self.apply_correction(assumed_offset - observed_offset);
        }
        self.set_learned_offset(observed_offset, local_time, defaults);
        Some(())
    }

    fn set_learned_offset(
        &mut self,
        offset: Micros,
        local_time: Micros,
        defaults: &TimestampDefaults,
    ) {
        self.learned_offset =
            (offset != self.get_configured_offset(local_time, &defaults.zone)).then_some(offset);
    }

    fn get_configured_offset(&self, local_time: Micros, zone: &TimeZone) -> Micros {
        let to_micros = |offset: Offset| Micros::from(offset.seconds()) * SECOND;
        if let Ok(offset) = zone.to_fixed_offset() {
            return to_micros(offset);
        }
        match zone.to_ambiguous_timestamp(to_civil_datetime(local_time)).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. } => to_micros(offset),
            // Repeated DST hour: use the first occurrence unless time would go backwards.
            AmbiguousOffset::Fold { before, after } => {
                let is_backwards = self.anchor.is_some_and(|anchor| {
                    local_time - to_micros(before) < anchor - MAX_DELIVERY_DELAY
                });
                to_micros(if is_backwards { after } else { before })
            }
        }
    }
}

/// Rounds `difference` to a valid UTC offset, and returns the offset and the remainder.
fn round_to_offset(difference: Micros) -> Option<(Micros, Micros)> {
    let offset =
        (difference + OFFSET_GRANULARITY / 2).div_euclid(OFFSET_GRANULARITY) * OFFSET_GRANULARITY;
    (-12 * HOUR..=14 * HOUR).contains(&offset).then_some((offset, difference - offset))
}
