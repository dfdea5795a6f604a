//! Encodes and decodes Go and JSON string escapes, and strips terminal colour codes.

use memchr::{memchr, memchr_iter};

use super::scan::iter_delimiters;

pub(super) const ESC: u8 = 0x1b;

/// Whether Go and JSON string encoders commonly escape `byte`.
pub fn is_commonly_escaped(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\') || !(b' '..=b'~').contains(&byte)
}

/// Whether `text` may contain an escape for a byte for which [`is_commonly_escaped`] is false.
pub fn has_unusual_escape(text: &[u8]) -> bool {
    memchr_iter(b'\\', text)
        .any(|offset| matches!(text.get(offset + 1), Some(b'u' | b'U' | b'x' | b'/' | b'\'')))
}

/// Appends the decoded `escaped` to `output`, without colour codes. Unknown escapes are preserved.
pub fn unescape_into(escaped: &[u8], output: &mut Vec<u8>) {
    let start = output.len();
    decode_until(escaped, b'\\', output);
    if memchr(ESC, &output[start..]).is_some() {
        let coloured = output.split_off(start);
        strip_colours_into(&coloured, output);
    }
}

/// Decodes `escaped` into `output` up to the first unescaped `terminator`, and returns the
/// remaining text. A backslash as `terminator` decodes all of `escaped`.
#[inline(always)]
pub(super) fn decode_until<'a>(
    escaped: &'a [u8],
    terminator: u8,
    output: &mut Vec<u8>,
) -> &'a [u8] {
    // Bytes before `copied_offset` are already processed into `output`. Delimiters before
    // `decoded_offset` are part of a decoded escape and are skipped.
    let mut copied_offset = 0;
    let mut decoded_offset = 0;
    for offset in iter_delimiters(escaped, [b'\\', terminator]) {
        if offset < decoded_offset {
            continue;
        }
        append_prefix(&escaped[copied_offset..], offset - copied_offset, output);
        match &escaped[offset..] {
            [b'\\', b'"' | b'\\' | b'/' | b'\'', ..] => {
                copied_offset = offset + 1;
                decoded_offset = offset + 2;
            }
            [b'\\', sequence @ ..] => match decode_escape(sequence, output) {
                Some(consumed_bytes) => {
                    copied_offset = offset + 1 + consumed_bytes;
                    decoded_offset = copied_offset;
                }
                None => {
                    copied_offset = offset;
                    decoded_offset = offset + 1;
                }
            },
            _ => return &escaped[offset + 1..],
        }
    }
    output.extend_from_slice(&escaped[copied_offset..]);
    &[]
}

/// Appends `text[..length]`. A fixed-size copy and a truncation are faster than a variable-size
/// copy.
#[inline(always)]
fn append_prefix(text: &[u8], length: usize, output: &mut Vec<u8>) {
    let end = output.len() + length;
    match text.first_chunk::<64>() {
        Some(chunk) if length <= chunk.len() => output.extend_from_slice(chunk),
        _ => output.extend_from_slice(&text[..length]),
    }
    output.truncate(end);
}

/// Decodes the `sequence` after a backslash into `output`, and returns the consumed length.
#[inline]
fn decode_escape(sequence: &[u8], output: &mut Vec<u8>) -> Option<usize> {
    let byte = match *sequence.first()? {
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        b'a' => 0x07,
        b'b' => 0x08,
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'x' => {
            output.push(parse_hex(sequence.get(1..3)?)? as u8);
            return Some(3);
        }
        b'u' | b'U' => {
            let (code, consumed_bytes) = parse_code_point(sequence)?;
            let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            output.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(consumed_bytes);
        }
        _ => return None,
    };
    output.push(byte);
    Some(1)
}

fn parse_code_point(sequence: &[u8]) -> Option<(u32, usize)> {
    if sequence.starts_with(b"U") {
        return Some((parse_hex(sequence.get(1..9)?)?, 9));
    }
    let high = parse_hex(sequence.get(1..5)?)?;
    let low = sequence[5..].strip_prefix(b"\\u").and_then(|rest| parse_hex(rest.get(..4)?));
    Some(match (high, low) {
        (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) => {
            (0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00), 11)
        }
        _ => (high, 5),
    })
}

fn parse_hex(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, &digit| Some(sum << 4 | char::from(digit).to_digit(16)?))
}

/// Appends `text` to `output` with quotes and backslashes escaped.
pub(super) fn escape_into(text: &[u8], output: &mut Vec<u8>) {
    for &byte in text {
        if matches!(byte, b'"' | b'\\') {
            output.push(b'\\');
        }
        output.push(byte);
    }
}

/// Appends `text` without its `ESC [ … letter` sequences.
pub(super) fn strip_colours_into(mut text: &[u8], output: &mut Vec<u8>) {
    while let Some(offset) = memchr(ESC, text) {
        output.extend_from_slice(&text[..offset]);
        text = &text[offset + 1..];
        if let Some(code) = text.strip_prefix(b"[") {
            let parameter_length =
                code.iter().take_while(|byte| (b'0'..=b'?').contains(byte)).count();
            text = code.get(parameter_length + 1..).unwrap_or_default();
        }
    }
    output.extend_from_slice(text);
}
