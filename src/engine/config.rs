//! The configuration that all engines share. Clones of an [`EngineConfig`] share the rules and the
//! usage counters for the series and rule state entries of all sources.

use std::sync::Arc;

use crate::limits::{Limits, SharedUsage};
use crate::record::TimestampDefaults;
use crate::rules::Rules;
use crate::series::IdleCounterPolicy;
use crate::time::TimeWindow;

/// The active rules and settings.
#[derive(Clone, Debug)]
pub struct EngineConfig {
    pub rules: Arc<Rules>,
    pub limits: Limits,
    pub timestamp_defaults: TimestampDefaults,
    pub window: TimeWindow,
    pub idle_counter_policy: IdleCounterPolicy,
    pub(super) series_budget: SharedUsage,
    pub(super) timer_budget: SharedUsage,
}

impl EngineConfig {
    pub fn new(rules: Rules, limits: Limits, timestamp_defaults: TimestampDefaults) -> Self {
        Self {
            rules: Arc::new(rules),
            limits,
            timestamp_defaults,
            window: TimeWindow::default(),
            idle_counter_policy: IdleCounterPolicy::Remove,
            series_budget: SharedUsage::default(),
            timer_budget: SharedUsage::default(),
        }
    }
}
