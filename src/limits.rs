//! The bounds that keep any input from growing memory without limit.
//!
//! A *limit hit* is one occasion on which a limit dropped, truncated or delayed something.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use strum::{EnumCount, VariantNames};

/// The value of each `--limit.*` flag, in a field named after the flag. `docs/commands.md`
/// describes the behaviour when a limit is exceeded.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub line_bytes: usize,
    pub record_bytes: usize,
    pub json_depth: usize,
    pub label_bytes: usize,
    pub series_per_metric: usize,
    pub series: usize,
    pub timers: usize,
    pub timers_in_all: usize,
    pub over_keys: usize,
    pub writers: usize,
    pub open_files: usize,
    pub pod_streams: usize,
    pub reconnections: u32,
    pub unpacked_bytes: u64,
    pub export_bytes: usize,
    pub rule_file_bytes: usize,
    pub regex_bytes: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        line_bytes: 4 << 20,
        record_bytes: 4 << 20,
        json_depth: 128,
        label_bytes: 512,
        series_per_metric: 100_000,
        series: 250_000,
        timers: 20_000,
        timers_in_all: 200_000,
        over_keys: 150_000,
        writers: 5000,
        open_files: 4096,
        pod_streams: 200,
        reconnections: 20,
        unpacked_bytes: 64 << 30,
        export_bytes: 1 << 30,
        rule_file_bytes: 4 << 20,
        regex_bytes: 4 << 20,
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// A limit whose hits are counted. The limit's flag is `--limit.` followed by the variant name in
/// kebab-case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Limit {
    LineBytes,
    RecordBytes,
    JsonDepth,
    LabelBytes,
    SeriesPerMetric,
    Series,
    Timers,
    TimersInAll,
    OverKeys,
    Writers,
    OpenFiles,
    PodStreams,
    Reconnections,
    RuleFileBytes,
    RegexBytes,
    Connections,
    HeaderSeconds,
}

/// The hit count of each limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitHits([u64; Limit::COUNT]);

impl LimitHits {
    pub fn add_hits(&mut self, limit: Limit, hit_count: u64) {
        self.0[limit as usize] += hit_count;
    }

    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    pub fn merge_hits(&mut self, other: &Self) {
        for (total, hit_count) in self.0.iter_mut().zip(other.0) {
            *total += hit_count;
        }
    }

    /// Yields each limit's name with its hit count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Limit::VARIANTS.iter().copied().zip(self.0)
    }
}

/// The total usage of a limited resource across all sources.
#[derive(Clone, Debug, Default)]
pub struct SharedUsage(Arc<AtomicUsize>);

impl SharedUsage {
    pub fn create_handle(&self) -> UsageHandle {
        UsageHandle { total_usage: self.clone(), usage: 0 }
    }
}

/// One owner's contribution to a [`SharedUsage`]. Dropping the handle subtracts `usage` from
/// `total_usage`.
#[derive(Debug)]
pub struct UsageHandle {
    total_usage: SharedUsage,
    usage: usize,
}

impl UsageHandle {
    pub fn create_sibling(&self) -> Self {
        self.total_usage.create_handle()
    }

    pub fn usage(&self) -> usize {
        self.usage
    }

    pub fn get_total_usage(&self) -> usize {
        self.total_usage.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set_usage(&mut self, usage: usize) {
        if usage != self.usage {
            self.total_usage.0.fetch_add(usage.wrapping_sub(self.usage), Ordering::Relaxed);
            self.usage = usage;
        }
    }
}

impl Drop for UsageHandle {
    fn drop(&mut self) {
        self.set_usage(0);
    }
}
