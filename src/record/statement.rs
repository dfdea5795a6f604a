//! Identifies the log statement that wrote a record, by a hash that excludes variable values.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Record;

/// The number of leading words that identify a message.
const MAX_HASHED_WORD_COUNT: usize = 12;

/// Whether `word` looks like a value: an ID, a number, a path or a quoted string.
pub fn is_variable(word: &[u8]) -> bool {
    word.iter().any(|byte| matches!(byte, b'0'..=b'9' | b'/' | b'"' | b'=' | b'{' | b'['))
}

/// Hashes the leading `words`, with each variable word replaced by `*`.
pub fn hash_constant_words<'w>(words: impl Iterator<Item = &'w [u8]>, seed: u64) -> u64 {
    let words =
        words.take(MAX_HASHED_WORD_COUNT).map(|word| if is_variable(word) { b"*" } else { word });
    words.fold(seed, |hash, word| xxh3_64_with_seed(word, hash))
}

impl Record<'_> {
    /// Hashes the format, the level and `caller`. If `caller` is empty, hashes the constant words
    /// of `message` instead of `caller`.
    pub fn statement_hash(&self) -> u64 {
        let seed = (self.format_index as u64) << 8 | self.level as u64;
        match &*self.caller {
            [] => hash_constant_words(self.message.split(|&byte| byte == b' '), seed),
            caller => xxh3_64_with_seed(caller, seed),
        }
    }
}
