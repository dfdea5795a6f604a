//! Finds series by a subset of their labels, in time proportional to the number of matches.
//!
//! A *selector* is a series key in which an empty value matches any value. Its *mask* has one bit
//! for each label that it specifies.

use std::hash::{BuildHasher, Hasher};

use super::LABEL_END;

/// The maximum number of indexed masks, which bounds the memory of a `LabelIndex`. A selector whose
/// mask cannot be indexed requires a scan of all entries.
const MAX_MASK_COUNT: usize = 16;

fn split_key(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split_inclusive(|&byte| byte == LABEL_END)
}

fn is_wildcard(value: &[u8]) -> bool {
    value == [LABEL_END]
}

pub(super) fn has_wildcard(selector: &[u8]) -> bool {
    split_key(selector).any(is_wildcard)
}

fn compute_mask(selector: &[u8]) -> u64 {
    split_key(selector)
        .enumerate()
        .fold(0, |mask, (index, value)| mask | u64::from(!is_wildcard(value)) << index)
}

fn select_values(key: &[u8], mask: u64) -> impl Iterator<Item = &[u8]> {
    split_key(key).zip(0..u64::BITS).filter(move |(_, bit)| mask >> bit & 1 != 0).map(|pair| pair.0)
}

/// IDs by the hash of the label values that `mask` selects.
#[derive(Debug)]
struct MaskIndex<Id> {
    mask: u64,
    ids: foldhash::HashMap<u64, Vec<Id>>,
}

impl<Id> MaskIndex<Id> {
    fn hash_key(&self, key: &[u8]) -> u64 {
        let mut hasher = self.ids.hasher().build_hasher();
        for value in select_values(key, self.mask) {
            hasher.write(value);
        }
        hasher.finish()
    }

    fn insert(&mut self, key: &[u8], id: Id) {
        self.ids.entry(self.hash_key(key)).or_default().push(id);
    }
}

/// An index for each mask, built on the first use of that mask.
///
/// The index retains the IDs of entries that were removed without `take_matches`. The owner must
/// skip these stale IDs, and must reset the index before they outnumber the live IDs.
#[derive(Debug, Default)]
pub struct LabelIndex<Id> {
    masks: Vec<MaskIndex<Id>>,
}

impl<Id: Copy> LabelIndex<Id> {
    pub fn insert(&mut self, key: &[u8], id: Id) {
        for index in &mut self.masks {
            index.insert(key, id);
        }
    }

    /// Returns the IDs whose keys match `selector`. The caller must remove the entries with these
    /// IDs. `entries` yields every live key and ID, and is consumed only if the mask of `selector`
    /// has no index yet.
    pub fn take_matches<'k>(
        &mut self,
        selector: &[u8],
        entries: impl Iterator<Item = (&'k [u8], Id)>,
    ) -> Vec<Id> {
        let mask = compute_mask(selector);
        let index = match self.masks.iter().position(|index| index.mask == mask) {
            Some(position) => &mut self.masks[position],
            None if self.masks.len() < MAX_MASK_COUNT => {
                let index = self.masks.push_mut(MaskIndex { mask, ids: Default::default() });
                for (key, id) in entries {
                    index.insert(key, id);
                }
                index
            }
            None => {
                return entries
                    .filter(|(key, _)| select_values(key, mask).eq(select_values(selector, mask)))
                    .map(|(_, id)| id)
                    .collect();
            }
        };
        index.ids.remove(&index.hash_key(selector)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_key(values: &[&str]) -> Vec<u8> {
        values.iter().flat_map(|value| value.bytes().chain([LABEL_END])).collect()
    }

    #[test]
    fn removing_every_series_by_one_label_scans_the_entries_once() {
        let keys: Vec<_> = (0..1000).map(|id| build_key(&[&id.to_string(), "holder"])).collect();
        let mut index = LabelIndex::default();
        let mut scan_count = 0;
        for id in 0..keys.len() {
            let entries = keys.iter().map(Vec::as_slice).zip(0..).inspect(|_| scan_count += 1);
            assert_eq!(index.take_matches(&build_key(&[&id.to_string(), ""]), entries), [id]);
        }
        assert_eq!(scan_count, keys.len());
    }

    #[test]
    fn masks_beyond_the_maximum_still_match() {
        let keys = [build_key(&["a"; 5]), build_key(&["b"; 5])];
        let mut index = LabelIndex::default();
        for mask in 1..32 {
            let selector = [0, 1, 2, 3, 4].map(|bit| if mask >> bit & 1 == 1 { "b" } else { "" });
            let entries = keys.iter().map(Vec::as_slice).zip(0..);
            assert_eq!(index.take_matches(&build_key(&selector), entries), [1]);
        }
        assert_eq!(index.masks.len(), MAX_MASK_COUNT);
    }
}
