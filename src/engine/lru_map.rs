//! A map that can evict its least recently written entries. Reads do not change the eviction order.

/// Maps the hash of a rule's key to a value.
#[derive(Clone, Debug, Default)]
pub(super) struct LruMap<V> {
    /// Each value with the sequence number of its last write.
    entries: foldhash::HashMap<u64, (u64, V)>,
    write_count: u64,
}

impl<V: Default> LruMap<V> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn get(&self, key: u64) -> Option<&V> {
        self.entries.get(&key).map(|(_, value)| value)
    }

    /// Returns the value of `key` and marks it as most recently written. If `key` is absent, calls
    /// `on_insert` and inserts the default value.
    #[inline]
    pub(super) fn get_or_insert_default(&mut self, key: u64, on_insert: impl FnOnce()) -> &mut V {
        self.write_count += 1;
        let (write_sequence, value) = self.entries.entry(key).or_insert_with(|| {
            on_insert();
            Default::default()
        });
        *write_sequence = self.write_count;
        value
    }

    pub(super) fn remove(&mut self, key: u64) {
        self.entries.remove(&key);
    }

    pub(super) fn retain(&mut self, mut predicate: impl FnMut(&V) -> bool) {
        self.entries.retain(|_, (_, value)| predicate(value));
        self.entries.shrink_to(self.len() * 2);
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut().map(|(_, value)| value)
    }

    /// Evicts the least recently written quarter of the entries, and returns the evicted count.
    /// Evicting in bulk keeps the amortized cost constant. The map must not be empty.
    #[cold]
    pub(super) fn evict_oldest(&mut self) -> usize {
        let mut sequences: Vec<u64> =
            self.entries.values().map(|(write_sequence, _)| *write_sequence).collect();
        let cutoff_index = sequences.len() / 4;
        let cutoff_sequence = *sequences.select_nth_unstable(cutoff_index).1;
        self.entries.retain(|_, (write_sequence, _)| *write_sequence > cutoff_sequence);
        cutoff_index + 1
    }

    /// Returns the entries in order of last write, oldest first.
    pub(super) fn save<T>(&self, save_value: impl Fn(&V) -> T) -> Vec<(u64, T)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_unstable_by_key(|(_, (write_sequence, _))| write_sequence);
        entries.into_iter().map(|(key, (_, value))| (*key, save_value(value))).collect()
    }
}
