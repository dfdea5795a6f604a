//! Finds candidate offsets of many literals in a text by sampling the text.
//!
//! A *window* is six consecutive bytes. The search looks up windows of the text, at most four bytes
//! apart, in a hash table. The table holds the windows at four consecutive offsets of each literal,
//! so there are no false negatives. The same search with `aho-corasick` takes four to six times as
//! long.

use std::ops::Range;

use foldhash::HashMap;

const WINDOW_BYTES: usize = 6;
const STRIDE_BYTES: usize = 4;
/// The minimum length of a literal that contains all four of its indexed windows. A shorter literal
/// has windows that extend past its ends, and each such window has many possible values.
const FULL_COVERAGE_BYTES: usize = WINDOW_BYTES + STRIDE_BYTES - 1;
const MAX_SHORT_LITERAL_COUNT: usize = 1000;
/// A window is loaded as one `u64`.
const WORD_BYTES: usize = size_of::<u64>();
/// The number of bytes by which the search advances per iteration. Each iteration reads four
/// windows from a span of `SPAN_BYTES` bytes.
const STEP_BYTES: usize = 4 * STRIDE_BYTES;
const SPAN_BYTES: usize = STEP_BYTES - STRIDE_BYTES + WORD_BYTES;
/// The bit width of an index into `Sampler::table`. With 16 bits, one span in eight would be a
/// false positive.
const TABLE_BITS: u32 = 18;
const COUNT_BITS: u32 = 18;
/// Only this many leading bytes of a literal are considered when choosing its windows.
const MAX_SCORED_BYTES: usize = 40;

/// The sampler is rebuilt after this many bytes of the log have been sampled.
const SAMPLE_BYTES: usize = 24 << 10;
const MAX_LINE_SAMPLE_BYTES: usize = 256;
/// The range of `line_stride`, the number of lines skipped between samples. The stride grows with
/// each rebuild of the sampler.
const LINE_STRIDE_RANGE: std::ops::RangeInclusive<u32> = 32..=16_384;

/// Adapts a sampler to the current log, since no fixed choice of windows is rare in every log.
#[derive(Default)]
pub(super) struct SamplerTuner {
    pub(super) sampler: Option<Sampler>,
    sample: Vec<u8>,
    /// The number of leading bytes of `sample` that were retained from the last rebuild.
    retained_bytes: usize,
    /// The number of lines to skip before the next sample.
    skip_count: u32,
    line_stride: u32,
}

impl SamplerTuner {
    #[inline(always)]
    pub(super) fn observe_line(
        &mut self,
        text: &[u8],
        build_sampler: impl FnOnce(&[u8]) -> Sampler,
    ) {
        match self.skip_count.checked_sub(1) {
            Some(skip_count) => self.skip_count = skip_count,
            None => self.sample_line(text, build_sampler),
        }
    }

    #[cold]
    fn sample_line(&mut self, text: &[u8], build_sampler: impl FnOnce(&[u8]) -> Sampler) {
        self.sample.extend_from_slice(&text[..text.len().min(MAX_LINE_SAMPLE_BYTES)]);
        if self.sample.len() - self.retained_bytes >= SAMPLE_BYTES {
            self.sampler = Some(build_sampler(&self.sample));
            // Retain recent samples, since text that was frequent earlier may recur.
            self.sample.drain(..self.sample.len().saturating_sub(3 * SAMPLE_BYTES));
            self.retained_bytes = self.sample.len();
            self.line_stride = self.line_stride.saturating_mul(6);
        }
        self.line_stride =
            self.line_stride.clamp(*LINE_STRIDE_RANGE.start(), *LINE_STRIDE_RANGE.end());
        self.skip_count = self.line_stride;
    }
}

/// Whether `literal` is long enough to be indexed without saturating the table, given that
/// `literal_count` literals precede it.
pub(super) fn can_sample_literal(literal: &[u8], literal_count: usize) -> bool {
    literal.len()
        >= if literal_count < MAX_SHORT_LITERAL_COUNT { WINDOW_BYTES } else { FULL_COVERAGE_BYTES }
}

/// A group of literals. The discriminant is the mask of the bits that the group's literals may set
/// in a `Sampler::table` entry.
#[derive(Clone, Copy)]
pub(super) enum LiteralGroup {
    General = 0x0f,
    /// Literals that are required only by clauses restricted to the level warning or higher.
    WarningOrError = 0xf0,
    All = 0xff,
}

#[derive(Debug, Default)]
pub(super) struct Sampler {
    /// A filter that is nonzero at the hash of each key of `windows`. Entries are bytes because
    /// testing a byte takes fewer instructions than testing a bit.
    table: Vec<u8>,
    /// Each window's range in `postings`.
    windows: HashMap<u64, Range<u32>>,
    /// The ID of a literal that contains the window, and the literal's offset relative to the
    /// window.
    postings: Vec<(u32, i32)>,
}

impl Sampler {
    /// Indexes each literal by its windows that are least frequent in `sample`.
    pub(super) fn new<'l>(
        literals: impl Iterator<Item = (usize, &'l [u8], LiteralGroup)> + Clone,
        sample: &[u8],
    ) -> Self {
        let mut counts = vec![0u8; 1 << COUNT_BITS];
        let index = |window: u64| hash_window(window, COUNT_BITS);
        // A window shared by many literals is likely to be frequent, even if `sample` lacks it.
        let texts = literals.clone().map(|(_, literal, _)| literal).chain([sample]);
        for word in texts.flat_map(<[u8]>::array_windows).map(|bytes| u64::from_le_bytes(*bytes)) {
            counts[index(mask_low_nibbles(word))] =
                counts[index(mask_low_nibbles(word))].saturating_add(1);
        }
        let mut sampler = Self { table: vec![0; 1 << TABLE_BITS], ..Self::default() };
        let mut entries = Vec::new();
        for (id, literal, group) in literals {
            // A window that extends one byte past `literal` has sixteen possible values, so its
            // cost is higher.
            let cost = |offset| {
                generate_windows(literal, offset)
                    .map(|window| usize::from(counts[index(window)]))
                    .sum::<usize>()
                    * 2
                    + usize::from(offset < 0 || offset as usize + WINDOW_BYTES > literal.len())
            };
            let costs: Vec<_> =
                (-1..literal.len().min(MAX_SCORED_BYTES) as isize - WINDOW_BYTES as isize + 2)
                    .map(cost)
                    .collect();
            let runs = costs.windows(STRIDE_BYTES).zip(-1..);
            let first_offset = runs
                .min_by_key(|(run, _)| run.iter().sum::<usize>())
                .map_or(-1, |(_, first_offset)| first_offset);
            for offset in first_offset..first_offset + STRIDE_BYTES as isize {
                for window in generate_windows(literal, offset) {
                    sampler.table[hash_window(window, TABLE_BITS)] |=
                        compute_group_bits(window) & group as u8;
                    entries.push((window, id as u32, -offset as i32));
                }
            }
        }
        entries.sort_unstable();
        for same_window_entries in entries.chunk_by(|a, b| a.0 == b.0) {
            let start = sampler.postings.len() as u32;
            sampler
                .postings
                .extend(same_window_entries.iter().map(|&(_, id, offset)| (id, offset)));
            sampler.windows.insert(same_window_entries[0].0, start..sampler.postings.len() as u32);
        }
        sampler
    }

    /// Calls `on_candidate` with the literal ID and start offset of every occurrence in `text` of a
    /// literal in `group`. A few of the calls are false positives.
    // If this function were inlined into the per-line loop, its constants would not stay in
    // registers.
    #[inline(never)]
    pub(super) fn search(
        &self,
        text: &[u8],
        group: LiteralGroup,
        mut on_candidate: impl FnMut(usize, usize),
    ) {
        let Some(table) = self.table.first_chunk::<{ 1 << TABLE_BITS }>() else { return };
        let mut remaining = text;
        let entry = |word: u64| table[hash_window(mask_low_nibbles(word), TABLE_BITS)];
        let merge_entries = |span: &[u8; SPAN_BYTES]| {
            (0..STEP_BYTES)
                .step_by(STRIDE_BYTES)
                .fold(0, |merge_entries, offset| merge_entries | entry(read_word(span, offset)))
        };
        while let Some((span, [_, ..])) = remaining.split_first_chunk() {
            if merge_entries(span) & group as u8 != 0 {
                self.probe_span(span, text.len() - remaining.len(), &mut on_candidate);
            }
            remaining = &remaining[STEP_BYTES..];
        }
        let mut padded = [0; SPAN_BYTES];
        let last_span = text.last_chunk().unwrap_or_else(|| {
            padded[..text.len()].copy_from_slice(text);
            &padded
        });
        let base_offset = text.len().saturating_sub(SPAN_BYTES);
        let last_word = read_word(last_span, SPAN_BYTES - WORD_BYTES) >> (8 * STRIDE_BYTES);
        if (merge_entries(last_span) | entry(last_word)) & group as u8 != 0 {
            self.probe_span(last_span, base_offset, &mut on_candidate);
            if self.is_hit(last_word) {
                self.report_candidates(
                    mask_low_nibbles(last_word),
                    base_offset + STEP_BYTES,
                    &mut on_candidate,
                );
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn probe_span(
        &self,
        span: &[u8; SPAN_BYTES],
        base_offset: usize,
        on_candidate: &mut impl FnMut(usize, usize),
    ) {
        let is_hit = |offset| self.is_hit(read_word(span, offset));
        let mut hits = (0..STEP_BYTES)
            .step_by(STRIDE_BYTES)
            .fold(0u32, |hits, offset| hits | u32::from(is_hit(offset)) << offset);
        while hits != 0 {
            let offset = hits.trailing_zeros() as usize;
            self.report_candidates(
                mask_low_nibbles(read_word(span, offset)),
                base_offset + offset,
                on_candidate,
            );
            hits &= hits - 1;
        }
    }

    #[inline(always)]
    fn is_hit(&self, word: u64) -> bool {
        self.table[hash_window(mask_low_nibbles(word), TABLE_BITS)]
            & compute_group_bits(mask_low_nibbles(word))
            != 0
    }

    #[inline(always)]
    fn report_candidates(
        &self,
        window: u64,
        base_offset: usize,
        on_candidate: &mut impl FnMut(usize, usize),
    ) {
        let Some(postings) = self.windows.get(&window) else { return };
        for &(id, offset) in &self.postings[postings.start as usize..postings.end as usize] {
            if let Some(start) = base_offset.checked_add_signed(offset as isize) {
                on_candidate(id as usize, start);
            }
        }
    }
}

/// Yields every possible masked value of the window at `offset` in `literal`. Bytes outside
/// `literal` are unknown and take all sixteen nibble values.
fn generate_windows(literal: &[u8], offset: isize) -> impl Iterator<Item = u64> {
    let byte = move |index: usize| {
        index.checked_add_signed(offset).and_then(|base_offset| literal.get(base_offset))
    };
    let unknown_byte_count = (0..WINDOW_BYTES).filter(|index| byte(*index).is_none()).count();
    (0..1u64 << (4 * unknown_byte_count)).map(move |mut unknown_nibbles| {
        let mut word = 0;
        for index in 0..WINDOW_BYTES {
            let nibble = byte(index).map_or(unknown_nibbles, |byte| u64::from(*byte)) & 0x0f;
            if byte(index).is_none() {
                unknown_nibbles >>= 4;
            }
            word |= nibble << (8 * index);
        }
        word
    })
}

#[inline(always)]
fn read_word(span: &[u8; SPAN_BYTES], offset: usize) -> u64 {
    span[offset..].first_chunk().copied().map_or(0, u64::from_le_bytes)
}

/// Returns the low nibbles of the first six bytes of `word`. Masking makes the lookup
/// case-insensitive and reduces an unknown byte to sixteen possible values.
#[inline]
fn mask_low_nibbles(word: u64) -> u64 {
    word & 0x0f0f_0f0f_0f0f
}

#[inline]
fn hash_window(window: u64, bit_count: u32) -> usize {
    (window.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bit_count)) as usize
}

/// Returns a mask with one bit set in each literal group's nibble. The bit depends on two
/// additional hash bits of `window`, which distinguishes most windows that share a table entry.
#[inline]
fn compute_group_bits(window: u64) -> u8 {
    0x11 << (hash_window(window, TABLE_BITS + 2) & 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_literal_of_any_length_at_any_offset() {
        for literal in (WINDOW_BYTES..14).map(|length| &b"Quick brown fox"[..length]) {
            // The sample changes which windows are indexed.
            for sample in [&b""[..], b"Quick brown cat", b"A slick brown fox"] {
                let sampler =
                    Sampler::new([(7, literal, LiteralGroup::General)].into_iter(), sample);
                for (prefix_length, suffix_length) in (0..40).flat_map(|prefix_length| {
                    (0..24).map(move |suffix_length| (prefix_length, suffix_length))
                }) {
                    let text = [
                        b"x".repeat(prefix_length),
                        literal.to_ascii_uppercase(),
                        b"y".repeat(suffix_length),
                    ];
                    let mut candidates = Vec::new();
                    sampler.search(&text.concat(), LiteralGroup::General, |id, start| {
                        candidates.push((id, start))
                    });
                    assert!(
                        candidates.contains(&(7, prefix_length)),
                        "{} {prefix_length} {suffix_length}",
                        literal.len()
                    );
                }
            }
        }
    }
}
