//! Counts records by a key, such as the log statement that wrote them, in bounded memory.

use foldhash::HashMap;

/// The key limit, which is far above the number of log statements in a typical program. At this
/// limit, the least frequent half of the keys is evicted.
const MAX_KEY_COUNT: usize = 5000;

/// A record count and a value of type `T` for each key.
pub struct BoundedCounts<T> {
    groups: HashMap<u64, (u64, T)>,
    /// Whether any key was evicted. If true, the counts are lower bounds.
    pub has_overflowed: bool,
}

impl<T> Default for BoundedCounts<T> {
    fn default() -> Self {
        Self { groups: HashMap::default(), has_overflowed: false }
    }
}

impl<T> BoundedCounts<T> {
    /// Adds `record_count` to the count of `key`, and returns the new count and the key's value.
    pub fn increment_count(
        &mut self,
        key: u64,
        record_count: u64,
        create_value: impl FnOnce() -> T,
    ) -> (u64, &mut T) {
        if self.groups.len() >= MAX_KEY_COUNT && !self.groups.contains_key(&key) {
            let mut ranks: Vec<_> =
                self.groups.iter().map(|(key, (count, _))| (*count, *key)).collect();
            let median = *ranks.select_nth_unstable(MAX_KEY_COUNT / 2).1;
            self.groups.retain(|key, (count, _)| (*count, *key) > median);
            self.has_overflowed = true;
        }
        let (count, group) = self.groups.entry(key).or_insert_with(|| (0, create_value()));
        *count += record_count;
        (*count, group)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.groups.values_mut().map(|(_, group)| group)
    }

    /// Returns each key, count and value, by descending count.
    pub fn into_sorted(self) -> Vec<(u64, u64, T)> {
        let mut groups: Vec<_> =
            self.groups.into_iter().map(|(key, (count, group))| (key, count, group)).collect();
        groups.sort_by_key(|(key, count, _)| (std::cmp::Reverse(*count), *key));
        groups
    }
}
