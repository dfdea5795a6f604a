//! SIMD searches for a delimiter a few bytes away, where the call overhead of `memchr` dominates.
//! With `memchr` instead, a scan takes 4 to 8% longer.

use wide::u8x16;

const CHUNK_BYTES: usize = 16;

/// Returns a bitmask of the bytes of `chunk` that are in `needles`.
#[inline(always)]
fn compute_mask<const N: usize>(chunk: &[u8; CHUNK_BYTES], needles: [u8; N]) -> u32 {
    let compare_byte = |byte| u8x16::from_array(*chunk).simd_eq(u8x16::splat(byte));
    needles
        .into_iter()
        .fold(u8x16::splat(0), |match_bits, byte| match_bits | compare_byte(byte))
        .to_bitmask()
}

/// Returns the index of the first byte that is in `needles`, or else `text.len()`.
#[inline(always)]
pub(super) fn find_delimiter<const N: usize>(text: &[u8], needles: [u8; N]) -> usize {
    let mut rest = text;
    while let Some((chunk, remaining)) = rest.split_first_chunk() {
        if let match_bits @ 1.. = compute_mask(chunk, needles) {
            return text.len() - rest.len() + match_bits.trailing_zeros() as usize;
        }
        rest = remaining;
    }
    match text.last_chunk() {
        Some(final_chunk) => {
            text.len() - CHUNK_BYTES
                + (compute_mask(final_chunk, needles) | 1 << CHUNK_BYTES).trailing_zeros() as usize
        }
        None => text.iter().position(|byte| needles.contains(byte)).unwrap_or(text.len()),
    }
}

/// A bitmap of the delimiter offsets in a text. For many short searches, finding the next set bit
/// takes half as long as [`find_delimiter`].
#[derive(Debug, Default)]
pub struct DelimiterBitmap(Vec<[u8; CHUNK_BYTES / 8]>);

impl DelimiterBitmap {
    #[inline(always)]
    pub(super) fn index_text<const N: usize>(&mut self, text: &[u8], needles: [u8; N]) {
        let to_bits =
            |chunk: &[u8; CHUNK_BYTES]| (compute_mask(chunk, needles) as u16).to_le_bytes();
        let (chunks, rest) = text.as_chunks();
        let mut final_chunk = [0; CHUNK_BYTES];
        final_chunk[..rest.len()].copy_from_slice(rest);
        self.0.clear();
        self.0.extend(chunks.iter().map(to_bits));
        // Padding, so that a `u64` can be loaded at any offset in the text.
        self.0.extend([to_bits(&final_chunk), [0; 2], [0; 2], [0; 2], [0; 2]]);
    }

    /// Returns the first delimiter offset at or after `offset`.
    #[inline(always)]
    pub(super) fn find_next(&self, mut offset: usize) -> Option<usize> {
        loop {
            let word = u64::from_le_bytes(*self.0.as_flattened().get(offset / 8..)?.first_chunk()?);
            match word >> (offset % 8) {
                0 => offset += 56,
                match_bits => return Some(offset + match_bits.trailing_zeros() as usize),
            }
        }
    }
}

/// Yields the index of each byte that is in `needles`. Faster than repeated [`find_delimiter`]
/// calls, each of which depends on the previous result.
#[inline(always)]
pub(super) fn iter_delimiters<const N: usize>(
    text: &[u8],
    needles: [u8; N],
) -> impl Iterator<Item = usize> {
    const BLOCK_BYTES: usize = u64::BITS as usize;
    let mut next_block = 0;
    let mut match_bits = 0u64;
    std::iter::from_fn(
        #[inline(always)]
        move || {
            while match_bits == 0 {
                let rest = text.get(next_block..)?;
                let mut padded = [0; BLOCK_BYTES];
                let block = rest.first_chunk().unwrap_or_else(|| {
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                });
                let chunks = block.as_chunks().0.iter();
                match_bits = chunks.rfold(0, |match_bits, chunk| {
                    match_bits << CHUNK_BYTES | u64::from(compute_mask(chunk, needles))
                });
                next_block += BLOCK_BYTES;
            }
            let offset = next_block - BLOCK_BYTES + match_bits.trailing_zeros() as usize;
            match_bits &= match_bits - 1;
            Some(offset)
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delimiters_are_found_at_every_offset() {
        for length in 0..140 {
            for first_index in 0..=length {
                let text = [b"a".repeat(first_index), b";,".repeat(length)].concat();
                assert_eq!(find_delimiter(&text[..length], *b",;"), first_index);
                let mut delimiters = DelimiterBitmap::default();
                delimiters.index_text(&text[..length], *b",;");
                for offset in 0..length + 2 {
                    assert_eq!(
                        delimiters.find_next(offset),
                        Some(offset.max(first_index)).filter(|next| *next < length)
                    );
                }
                assert!(iter_delimiters(&text[..length], *b",;").eq(first_index..length));
            }
        }
    }
}
