//! The sources of one stream, indexed by writer name.
//!
//! Writers in excess of `--limit.writers` share one overflow source.

use std::path::Path;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::source::{self, Source};
use crate::engine::{EngineConfig, Observer};
use crate::input::Identity;
use crate::limits::{Limit, LimitHits};
use crate::record::Writer;
use crate::saved;
use crate::series::OVERFLOW_LABEL_VALUE;
use crate::time::{MINUTE, Micros};

/// At the writer limit, a writer that has been idle for this long is removed.
const WRITER_IDLE_TIMEOUT_AT_LIMIT: Micros = 5 * MINUTE;

/// The source names in use across all streams.
pub(super) type SourceNames = Arc<Mutex<HashSet<String>>>;

pub(super) struct SourceRegistry<O> {
    stream: Identity,
    /// Index 0 is the default source, for lines that name no writer.
    pub(super) entries: Vec<Source<O>>,
    /// Indexes into `entries`, by raw writer name and by source name.
    index_by_writer: HashMap<Box<[u8]>, usize>,
    index_by_name: HashMap<String, usize>,
    /// The indexes of the non-default sources that have received a record since the last flush.
    pub(super) dirty_indexes: Vec<usize>,
    pub(super) unassigned_rule_states: Vec<(u64, saved::RuleState)>,
    pub(super) current_file: Option<Arc<Path>>,
    /// The source names in use, set only in batch mode. If set, a container in an export is named
    /// `NAMESPACE/POD/CONTAINER`, as for its own log file, unless that name is already in use.
    pub(super) source_names: Option<SourceNames>,
    last_sweep_time: Micros,
}

impl<O: Observer> SourceRegistry<O> {
    pub(super) fn new(
        stream: &Identity,
        config: &EngineConfig,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> Self {
        Self {
            stream: stream.clone(),
            entries: vec![Source::new(
                stream.clone(),
                Writer::default(),
                !stream.is_container(),
                config,
                0,
                create_observer,
            )],
            index_by_writer: HashMap::default(),
            index_by_name: HashMap::default(),
            dirty_indexes: Vec::new(),
            unassigned_rule_states: Vec::new(),
            current_file: None,
            source_names: None,
            last_sweep_time: 0,
        }
    }

    #[inline]
    pub(super) fn get_or_insert_source(
        &mut self,
        mut writer: Writer,
        config: &EngineConfig,
        now: Micros,
        limit_hits: &mut LimitHits,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> &mut Source<O> {
        let index = match self.index_by_writer.get(writer.name) {
            Some(&index) => index,
            None => {
                if self.ensure_capacity(config, now) {
                    self.insert_source(writer, config, now, create_observer)
                } else {
                    limit_hits.add_hits(Limit::Writers, 1);
                    // With the writer name as `process_id`, a change of writer clears the overflow
                    // source's rule state, so one writer cannot end another writer's timer.
                    writer = Writer {
                        name: OVERFLOW_LABEL_VALUE.as_bytes(),
                        is_pod: false,
                        process_id: writer.name,
                    };
                    self.index_by_writer
                        .get(writer.name)
                        .copied()
                        .unwrap_or_else(|| self.insert_source(writer, config, now, create_observer))
                }
            }
        };
        let source = &mut self.entries[index];
        if !std::mem::replace(&mut source.is_dirty, true) {
            self.dirty_indexes.push(index);
        }
        if !writer.process_id.is_empty() && source.process_id != writer.process_id {
            writer.process_id.clone_into(&mut source.process_id);
            source.state.clear_rule_state();
        }
        source
    }

    #[cold]
    fn ensure_capacity(&mut self, config: &EngineConfig, now: Micros) -> bool {
        // Removal shifts indexes, so it is allowed only while `dirty_indexes` is empty.
        if self.entries.len() > config.limits.writers
            && self.dirty_indexes.is_empty()
            && now - self.last_sweep_time > MINUTE
        {
            self.last_sweep_time = now;
            self.remove_idle_sources(now - WRITER_IDLE_TIMEOUT_AT_LIMIT);
        }
        self.entries.len() <= config.limits.writers
    }

    #[cold]
    pub(super) fn insert_source(
        &mut self,
        writer: Writer,
        config: &EngineConfig,
        now: Micros,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> usize {
        let index = *self
            .index_by_name
            .entry(source::build_identity(&self.stream, writer).name)
            .or_insert_with(|| {
                let mut identity = source::build_identity(&self.stream, writer);
                if let (Some(name), Some(names)) =
                    (source::get_container_name(writer), &self.source_names)
                    && names.lock().is_ok_and(|mut names| names.insert(name.clone()))
                {
                    identity.name = name;
                }
                let mut source = Source::new(identity, writer, true, config, now, create_observer);
                if let Some(path) = &self.current_file {
                    source.set_current_file(path);
                }
                let name_with_process = [writer.name, b"[", writer.process_id, b"]"].concat();
                let hashes = [writer.name, &name_with_process, writer.process_id].map(xxh3_64);
                for (_, rule_state) in
                    self.unassigned_rule_states.extract_if(.., |(hash, _)| hashes.contains(hash))
                {
                    source.state.restore_rule_state(rule_state);
                }
                self.entries.push(source);
                self.entries.len() - 1
            });
        // Bounds `index_by_writer`: any number of writer names with invalid UTF-8 can map to one
        // source.
        if self.index_by_writer.len() < self.entries.len() * 4 {
            self.index_by_writer.insert(writer.name.into(), index);
        }
        index
    }

    pub(super) fn remove_idle_sources(&mut self, cutoff_time: Micros) -> bool {
        let previous_count = self.entries.len();
        self.entries
            .retain(|source| source.writer.is_empty() || source.last_active_time >= cutoff_time);
        if self.entries.len() == previous_count {
            return false;
        }
        let writers = || self.entries.iter().enumerate().skip(1);
        self.index_by_writer =
            writers().map(|(index, source)| (source.writer.clone(), index)).collect();
        self.index_by_name =
            writers().map(|(index, source)| (source.identity.name.clone(), index)).collect();
        true
    }
}
