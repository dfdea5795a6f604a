//! One metric's rows in one source, with their indexes and a cached snapshot.
//!
//! A removed row is deleted from the index immediately, and remains in [`Rows`] as a tombstone
//! until tombstones outnumber live rows. Removal therefore takes amortized constant time.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;

use super::label_index::has_wildcard;
use super::overflow::is_overflow_key;
use super::{LabelIndex, Rows};
use crate::rules::MetricKind;
use crate::text::is_equal_bytes;
use crate::time::Micros;

/// The maximum entry count and key length of `raw_key_cache`. A raw key that exceeds either limit
/// is not cached, and is normalized for every sample.
const MAX_RAW_KEY_COUNT: usize = 2048;
const MAX_RAW_KEY_BYTES: usize = 160;

/// A normalization ID, a raw key, and the row of the normalized key.
type RawKeyEntry = (u32, Box<[u8]>, u32);

#[derive(Debug)]
pub(super) struct SeriesTable {
    rows: Rows,
    /// The live rows by the hash of their keys.
    index: HashTable<u32>,
    label_index: LabelIndex<usize>,
    /// The number of live overflow series.
    overflow_count: usize,
    hasher: foldhash::fast::RandomState,
    /// The row index from the previous lookup, which is either live or out of range. Consecutive
    /// samples usually have the same key, and comparing a key is cheaper than hashing it.
    last_row: usize,
    raw_key_cache: HashTable<RawKeyEntry>,
    /// A cached copy of `rows`, invalidated on every mutation.
    cached_snapshot: Option<Arc<Rows>>,
}

impl SeriesTable {
    pub(super) fn new(rows: Rows) -> Self {
        let mut table = Self {
            rows,
            index: HashTable::new(),
            label_index: LabelIndex::default(),
            overflow_count: 0,
            last_row: 0,
            raw_key_cache: HashTable::new(),
            hasher: Default::default(),
            cached_snapshot: None,
        };
        table.rebuild_indexes();
        table
    }

    pub(super) fn rows(&self) -> &Rows {
        &self.rows
    }

    /// The number of live rows.
    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    pub(super) fn overflow_count(&self) -> usize {
        self.overflow_count
    }

    /// The caller must not change the keys without updating the indexes.
    #[inline]
    pub(super) fn rows_mut(&mut self) -> &mut Rows {
        self.cached_snapshot = None;
        &mut self.rows
    }

    pub(super) fn snapshot(&mut self) -> Arc<Rows> {
        Arc::clone(self.cached_snapshot.get_or_insert_with(|| Arc::new(self.rows.clone())))
    }

    #[inline(always)]
    pub(super) fn find(&self, key: &[u8]) -> Option<usize> {
        let is_match = |row: &u32| is_equal_bytes(self.rows.get_key(*row as usize), key);
        self.index.find(self.hasher.hash_one(key), is_match).map(|&row| row as usize)
    }

    #[inline(always)]
    pub(super) fn find_by_raw_key(
        &mut self,
        normalization_id: Option<u32>,
        raw_key: &[u8],
    ) -> Option<usize> {
        let Some(normalization_id) = normalization_id else {
            if self.last_row >= self.rows.len()
                || !is_equal_bytes(self.rows.get_key(self.last_row), raw_key)
            {
                self.last_row = self.find(raw_key)?;
            }
            return Some(self.last_row);
        };
        let is_match = |(cached_id, cached_key, _): &RawKeyEntry| {
            *cached_id == normalization_id && is_equal_bytes(cached_key, raw_key)
        };
        let mut candidates = self.raw_key_cache.iter_hash(self.hasher.hash_one(raw_key));
        let row = candidates.find(|cache_entry| is_match(cache_entry))?.2 as usize;
        self.rows.is_live(row).then_some(row)
    }

    pub(super) fn cache_raw_key(&mut self, normalization_id: u32, raw_key: &[u8], row: usize) {
        let is_stale = |(cached_id, cached_key, _): &RawKeyEntry| {
            *cached_id == normalization_id && is_equal_bytes(cached_key, raw_key)
        };
        if let Some(cache_entry) =
            self.raw_key_cache.find_mut(self.hasher.hash_one(raw_key), is_stale)
        {
            cache_entry.2 = row as u32;
        } else if self.raw_key_cache.len() < MAX_RAW_KEY_COUNT && raw_key.len() <= MAX_RAW_KEY_BYTES
        {
            let hash = |(_, raw_key, _): &RawKeyEntry| self.hasher.hash_one(&**raw_key);
            let cache_entry = (normalization_id, raw_key.into(), row as u32);
            self.raw_key_cache.insert_unique(hash(&cache_entry), cache_entry, hash);
        }
    }

    pub(super) fn clear_raw_key_cache(&mut self) {
        self.raw_key_cache = HashTable::new();
    }

    pub(super) fn insert(&mut self, key: &[u8], kind: MetricKind) -> usize {
        let row = self.rows_mut().push(key, kind);
        self.index_row(row);
        row
    }

    /// Removes the rows that match `selector`, and calls `on_removed` with each key.
    pub(super) fn remove_matches(&mut self, selector: &[u8], mut on_removed: impl FnMut(&[u8])) {
        let matches = if self.len() > 0 && has_wildcard(selector) {
            let entries = self.rows.live_rows().map(|row| (self.rows.get_key(row), row));
            self.label_index.take_matches(selector, entries)
        } else {
            Vec::from_iter(self.find(selector))
        };
        self.remove_rows(matches, |key, _| on_removed(key));
    }

    /// Removes the rows whose last sample is before `cutoff`, and calls `on_removed` with the key
    /// and values of each removed row.
    pub(super) fn remove_idle(
        &mut self,
        cutoff: Micros,
        now: Micros,
        on_removed: impl FnMut(&[u8], &[f64]),
    ) {
        if self.rows.min_sample_time() < cutoff {
            let idle_rows = self.rows.take_idle_rows(cutoff, now);
            self.remove_rows(idle_rows, on_removed);
        }
    }

    /// Removes `rows`, skipping tombstones, and compacts the table if tombstones outnumber live
    /// rows.
    fn remove_rows(&mut self, rows: Vec<usize>, mut on_removed: impl FnMut(&[u8], &[f64])) {
        for row in rows {
            let key = self.rows.get_key(row);
            let is_row = |indexed: &u32| *indexed as usize == row;
            if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(key), is_row) {
                entry.remove();
                self.overflow_count -= usize::from(is_overflow_key(key));
                on_removed(key, self.rows.get_values(row));
                self.rows_mut().mark_removed(row);
                self.last_row = usize::MAX;
            }
        }
        if self.rows.len() > 2 * self.len() {
            self.rows_mut().compact();
            self.rebuild_indexes();
        }
    }

    fn index_row(&mut self, row: usize) {
        self.label_index.insert(self.rows.get_key(row), row);
        self.overflow_count += usize::from(is_overflow_key(self.rows.get_key(row)));
        let hash = |row: &u32| self.hasher.hash_one(self.rows.get_key(*row as usize));
        self.index.insert_unique(hash(&(row as u32)), row as u32, hash);
    }

    fn rebuild_indexes(&mut self) {
        self.clear_raw_key_cache();
        self.label_index = LabelIndex::default();
        self.overflow_count = 0;
        self.index = HashTable::with_capacity(self.rows.len());
        for row in 0..self.rows.len() {
            self.index_row(row);
        }
    }
}
