//! Removes nested escaping from a text, and maps the result back to the source.

use std::ops::Range;

/// The maximum number of decoding passes. Each pass removes one level of escaping.
const MAX_PASS_COUNT: u8 = 8;
const ENTITIES: [(&str, u8); 9] = [
    ("&quot;", b'"'),
    ("&#34;", b'"'),
    ("&#x22;", b'"'),
    ("&apos;", b'\''),
    ("&#39;", b'\''),
    ("&#x27;", b'\''),
    ("&amp;", b'&'),
    ("&lt;", b'<'),
    ("&gt;", b'>'),
];

pub(super) struct DecodedText {
    pub(super) bytes: Vec<u8>,
    /// For each byte, the last pass that decoded it, or 0 if it was not escaped. A quote inside a
    /// string has a greater depth than the quotes around the string.
    depths: Vec<u8>,
    /// The source offset of each decoded byte, followed by the length of the source.
    offsets: Vec<usize>,
    /// For each byte, whether it is a `"` that closes an earlier `"` of the same depth.
    closing_quotes: Vec<bool>,
}

impl DecodedText {
    pub(super) fn new(source: &[u8]) -> Self {
        let mut text = Self {
            bytes: source.to_vec(),
            depths: vec![0; source.len()],
            offsets: (0..=source.len()).collect(),
            closing_quotes: Vec::new(),
        };
        for depth in 1..=MAX_PASS_COUNT {
            if !text.decode_level(depth) {
                break;
            }
        }
        let mut is_open = [false; MAX_PASS_COUNT as usize + 1];
        for (&byte, &depth) in text.bytes.iter().zip(&text.depths) {
            let is_open = &mut is_open[usize::from(depth)];
            text.closing_quotes.push(byte == b'"' && *is_open);
            *is_open ^= byte == b'"';
        }
        text
    }

    /// The byte at `index`, or a newline past the end.
    pub(super) fn get_byte(&self, index: usize) -> u8 {
        self.bytes.get(index).copied().unwrap_or(b'\n')
    }

    pub(super) fn get_depth(&self, index: usize) -> u8 {
        self.depths.get(index).copied().unwrap_or(0)
    }

    pub(super) fn is_closing_quote(&self, index: usize) -> bool {
        self.closing_quotes.get(index) == Some(&true)
    }

    /// Returns the first index at or after `start` whose byte does not satisfy `predicate`, or the
    /// end of the text if there is no such byte.
    pub(super) fn skip_while(&self, start: usize, predicate: impl Fn(u8) -> bool) -> usize {
        start + self.bytes.iter().skip(start).take_while(|&&byte| predicate(byte)).count()
    }

    pub(super) fn to_source_range(&self, range: &Range<usize>) -> Range<usize> {
        self.offsets[range.start]..self.offsets[range.end]
    }

    /// Removes one level of escaping in place, and assigns `depth` to each decoded byte. Returns
    /// whether the text contained an escape sequence.
    fn decode_level(&mut self, depth: u8) -> bool {
        let mut read_index = 0;
        let mut write_index = 0;
        let mut previous = b' ';
        while read_index < self.bytes.len() {
            let (byte, length) = decode_sequence(previous, &self.bytes[read_index..])
                .unwrap_or((self.bytes[read_index], 1));
            self.bytes[write_index] = byte;
            self.depths[write_index] = if length > 1 { depth } else { self.depths[read_index] };
            self.offsets[write_index] = self.offsets[read_index];
            previous = byte;
            read_index += length;
            write_index += 1;
        }
        self.bytes.truncate(write_index);
        self.depths.truncate(write_index);
        self.offsets.drain(write_index..read_index);
        write_index < read_index
    }
}

/// The byte that an escape sequence at the start of `text` encodes, and the sequence's length.
fn decode_sequence(previous: u8, text: &[u8]) -> Option<(u8, usize)> {
    match *text {
        [b'\\', b'u', b'0', b'0', high, low, ..] => Some((parse_hex(high, low)?, 6)),
        [b'\\', b'x', high, low, ..] => Some((parse_hex(high, low)?, 4)),
        [b'\\', b'n' | b'r', ..] => Some((b'\n', 2)),
        [b'\\', b't', ..] => Some((b'\t', 2)),
        [b'\\', byte, ..] if byte.is_ascii_punctuation() || byte == b' ' => Some((byte, 2)),
        [b'%', high, low, ..] => Some((parse_hex(high, low)?, 3)),
        [b'&', ..] => ENTITIES
            .iter()
            .find(|(entity, _)| text.starts_with(entity.as_bytes()))
            .map(|(entity, byte)| (*byte, entity.len())),
        // CSV escapes a quote by doubling it. A `""` with no adjacent letter or digit is an empty
        // string, and is not decoded.
        [b'"', b'"', next, ..] if next.is_ascii_alphanumeric() => Some((b'"', 2)),
        [b'"', b'"', b':' | b'=', ..] if previous.is_ascii_alphanumeric() => Some((b'"', 2)),
        _ => None,
    }
}

fn parse_hex(high: u8, low: u8) -> Option<u8> {
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}
