//! Detects audit events that occur in more than one file, by their IDs.

use std::collections::VecDeque;

use foldhash::HashSet;

/// The number of IDs per chunk. A full chunk never changes, so a save writes only the newest
/// chunks.
const CHUNK_LENGTH: usize = 256;
const MAX_CHUNK_COUNT: usize = 28;

/// The IDs of the most recently merged events, at most `CHUNK_LENGTH * MAX_CHUNK_COUNT`. This
/// history suffices because duplicates have equal timestamps and are close in merge order.
#[derive(Default)]
pub struct EventDeduplicator {
    ids: HashSet<u64>,
    /// The elements of `ids`, oldest first, in chunks with consecutive sequence numbers.
    chunks: VecDeque<(u64, Vec<u64>)>,
}

impl EventDeduplicator {
    /// Returns whether `id` is new.
    pub fn insert(&mut self, id: u64) -> bool {
        if !self.ids.insert(id) {
            return false;
        }
        match self.chunks.back_mut() {
            Some((_, chunk)) if chunk.len() < CHUNK_LENGTH => chunk.push(id),
            last => {
                let sequence = last.map_or(0, |(sequence, _)| sequence.wrapping_add(1));
                self.chunks.push_back((sequence, vec![id]));
            }
        }
        if self.chunks.len() > MAX_CHUNK_COUNT
            && let Some((_, oldest)) = self.chunks.pop_front()
        {
            for id in oldest {
                self.ids.remove(&id);
            }
        }
        true
    }

    pub fn save(&self) -> Vec<(u64, Vec<u64>)> {
        self.chunks.iter().cloned().collect()
    }

    pub fn restore(chunks: Vec<(u64, Vec<u64>)>) -> Self {
        let ids = chunks.iter().flat_map(|(_, chunk)| chunk).copied().collect();
        Self { ids, chunks: chunks.into() }
    }
}
