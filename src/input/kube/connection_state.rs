//! Decides when a followed pod log is reopened, and whether it counts as connected.
//!
//! A log stream has no heartbeat, so only a new request can distinguish a failed connection from an
//! idle container. `ControllerLeaseRenewalStalled` can fire 95 s after the last logged renewal.
//! Within that time, a stream must be reopened or be reported as disconnected.

use crate::time::{Micros, SECOND};

/// The idle timeout of a response that has delivered a new line. This timeout plus a scrape
/// interval of 60 s is less than the 95 s after which the alert can fire.
const ACTIVE_IDLE_TIMEOUT: Micros = 30 * SECOND;
/// The idle timeout of a response that has delivered no new line. A timeout is needed because an
/// idle standby replica can become the leader at any time.
const QUIET_IDLE_TIMEOUT: Micros = 60 * SECOND;
/// A reconnection within this duration is not reported as a disconnection, because a reported
/// disconnection would reset the alert for a real stall.
const RECONNECT_GRACE_PERIOD: Micros = 10 * SECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ConnectionState {
    /// No response has been opened yet, the log is unavailable, or the last response ended more
    /// than `RECONNECT_GRACE_PERIOD` ago.
    #[default]
    Disconnected,
    /// The current run's response is open.
    Open { last_data_time: Micros },
    /// The last response ended at `start_time`.
    Reconnecting { start_time: Micros },
}

impl ConnectionState {
    pub(super) fn is_connected(self) -> bool {
        self != Self::Disconnected
    }

    /// Whether a response is open and `now` differs from `last_data_time` by at least the idle
    /// timeout. The difference is absolute, so that a backward clock step also causes a timeout.
    pub(super) fn is_idle(self, has_new_line: bool, now: Micros) -> bool {
        let timeout = if has_new_line { ACTIVE_IDLE_TIMEOUT } else { QUIET_IDLE_TIMEOUT };
        matches!(self, Self::Open { last_data_time } if (now - last_data_time).abs() >= timeout)
    }

    pub(super) fn record_data(&mut self, now: Micros) {
        *self = Self::Open { last_data_time: now };
    }

    pub(super) fn record_close(&mut self, now: Micros) {
        if let Self::Open { .. } = self {
            *self = Self::Reconnecting { start_time: now };
        }
    }

    pub(super) fn expire_grace_period(&mut self, now: Micros) {
        if let Self::Reconnecting { start_time } = *self
            && (now - start_time).abs() > RECONNECT_GRACE_PERIOD
        {
            *self = Self::Disconnected;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dead_connection_is_reported_before_the_stall_alert_is_pending() {
        for has_new_line in [true, false] {
            let mut connection = ConnectionState::default();
            connection.record_data(0);
            for now in (0..75).map(|second| second * SECOND) {
                if connection.is_idle(has_new_line, now) {
                    connection.record_close(now);
                }
                connection.expire_grace_period(now);
            }
            assert!(!connection.is_connected(), "has_new_line={has_new_line}");
        }
    }

    #[test]
    fn quiet_stream_stays_connected_with_one_request_per_minute() {
        let mut connection = ConnectionState::default();
        let mut request_count = 0;
        for now in (0..3600).map(|second| second * SECOND) {
            if !matches!(connection, ConnectionState::Open { .. }) {
                request_count += 1;
                connection.record_data(now);
            } else if connection.is_idle(false, now) {
                connection.record_close(now);
            }
            connection.expire_grace_period(now);
            assert!(connection.is_connected());
        }
        assert_eq!(request_count, 60);
    }
}
