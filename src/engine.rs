//! Evaluates rules against records. Every command uses this engine.
//!
//! An [`EngineConfig`] is shared by all threads, an [`Engine`] belongs to one thread, and a
//! [`SourceState`] to one source. A [`SourceProcessor`] borrows them to process records in three
//! stages:
//!
//! 1. The prefilter selects the *candidates*: the match clauses that can match the record.
//! 2. The matcher evaluates their conditions and binds their captures to variables.
//! 3. The action executor records the values of each matching rule and updates the rule state.

mod actions;
mod activity;
mod bindings;
mod config;
mod deduplication;
mod delayed;
mod history;
mod lookback;
mod lru_map;
mod matcher;
mod mismatch;
mod observer;
mod parsed_record;
mod processor;
mod recorder;
mod rule_state;
mod searcher;
mod source_state;
mod tables;

pub use activity::ActivityCounters;
pub use config::EngineConfig;
pub use mismatch::Mismatch;
pub use observer::{NoopObserver, Observer, SampleEvent, SkipReason, SuppressionReason};
pub use processor::SourceProcessor;
pub use source_state::SourceState;

use crate::record::{DelimiterBitmap, Record};
use crate::rules::{Candidate, SearchState};
use matcher::Matcher;

/// How an engine selects the rules to evaluate for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchStrategy {
    Prefiltered,
    /// Evaluates every rule for every record. Tests use it as the reference for the prefilter.
    Exhaustive,
}

/// A configuration and the reusable buffers of one thread.
pub struct Engine {
    config: EngineConfig,
    scratch: ScratchState,
}

struct ScratchState {
    strategy: MatchStrategy,
    /// Whether the slow path is required: a time window is set, or `strategy` is `Exhaustive`.
    needs_slow_path: bool,
    search: SearchState,
    matcher: Matcher,
    /// The previous record, kept to reuse its allocations.
    record: Record<'static>,
    message_buffer: Vec<u8>,
    marks: DelimiterBitmap,
    key_buffers: [Vec<u8>; 2],
    /// The match clauses of the rules that only count by level.
    level_only_clauses: Vec<Candidate>,
}

impl Engine {
    pub fn new(config: &EngineConfig) -> Self {
        Self::with_strategy(config, MatchStrategy::Prefiltered)
    }

    pub fn with_strategy(config: &EngineConfig, strategy: MatchStrategy) -> Self {
        let rules = &config.rules;
        let scratch = ScratchState {
            strategy,
            needs_slow_path: strategy == MatchStrategy::Exhaustive || config.window.is_set(),
            search: SearchState::default(),
            matcher: Matcher::new(rules),
            record: Record::default(),
            message_buffer: Vec::new(),
            marks: DelimiterBitmap::default(),
            key_buffers: Default::default(),
            level_only_clauses: rules
                .iter_clauses()
                .filter(|&(rule_id, _)| rules.rules[rule_id].counts_by_level)
                .collect(),
        };
        Self { config: config.clone(), scratch }
    }

    pub fn config(&self) -> &EngineConfig {
        &self.config
    }
}
