//! The per-thread search state of one pattern: its regex cache and a cache of recent results.

use regex_automata::meta::Cache;
use regex_automata::{Anchored, Input};

use crate::record::{GroupFinder, Slots};
use crate::rules::Pattern;
use crate::text::is_equal_bytes;

/// The number of cached search results. Log messages repeat, so each result is cached at the index
/// `text.len() % CACHE_SLOT_COUNT`.
const CACHE_SLOT_COUNT: usize = 16;
/// The maximum length of a cached text. Longer texts rarely repeat.
const MAX_CACHED_TEXT_BYTES: usize = 512;

#[derive(Default)]
struct SearchResult {
    /// Empty until a result is cached in this slot.
    text: Vec<u8>,
    is_match: bool,
    slots: Box<Slots>,
}

pub(super) struct PatternSearcher {
    finder: GroupFinder,
    cache: Cache,
    /// The last slot holds the result for a text that is not cacheable.
    results: [SearchResult; CACHE_SLOT_COUNT + 1],
}

impl PatternSearcher {
    #[cold]
    pub(super) fn new(pattern: &Pattern) -> Option<Box<Self>> {
        let finder = pattern.group_finder()?.clone();
        Some(Box::new(Self {
            cache: finder.regex.create_cache(),
            finder,
            results: Default::default(),
        }))
    }

    #[inline]
    pub(super) fn search(&mut self, pattern: &Pattern, text: &[u8]) -> Option<&Slots> {
        let is_cacheable = (1..=MAX_CACHED_TEXT_BYTES).contains(&text.len());
        let index = if is_cacheable { text.len() % CACHE_SLOT_COUNT } else { CACHE_SLOT_COUNT };
        if !is_cacheable || !is_equal_bytes(&self.results[index].text, text) {
            if !pattern.can_match(text) {
                return None;
            }
            self.run_regex(pattern, text, index);
            if is_cacheable {
                text.clone_into(&mut self.results[index].text);
            }
        }
        let result = &self.results[index];
        result.is_match.then_some(&result.slots)
    }

    #[inline(never)]
    fn run_regex(&mut self, pattern: &Pattern, text: &[u8], index: usize) {
        let SearchResult { is_match, slots, .. } = &mut self.results[index];
        let input = Input::new(text);
        let Some((_, last_group)) = pattern.groups.last() else {
            *is_match = self
                .finder
                .regex
                .search_half_with(&mut self.cache, &input.earliest(true))
                .is_some();
            return;
        };
        if slots.is_empty() {
            *slots = self.finder.allocate_slots(*last_group);
        }
        let mut search = |anchored| {
            self.finder.find_groups(Some(&mut self.cache), &input.clone().anchored(anchored), slots)
        };
        // Tries the anchored search first: an anchored match is also the leftmost match, and
        // finding it takes one pass over `text` instead of three.
        *is_match = search(Anchored::Yes) || !pattern.is_anchored && search(Anchored::No);
    }
}
