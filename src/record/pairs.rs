//! Parses the `key=value` pairs of logfmt, structured klog and old klogr.

use super::json::split_bracketed;
use super::scan::find_delimiter;
use super::text::split_quoted;
use super::{Field, Text};

/// The maximum length of an unquoted key. klog keys may contain spaces, so only length
/// distinguishes a key from free text.
const MAX_KEY_BYTES: usize = 64;

/// The maximum number of quotes examined to find a value's closing quote. Without a limit, parsing
/// time would be quadratic in the line length.
const MAX_UNESCAPED_QUOTE_COUNT: usize = 64;

/// Iterates over pairs. Trailing text that is not a pair is yielded as a value with an empty key.
pub(super) struct Pairs<'a> {
    rest: &'a [u8],
    max_depth: usize,
    pub(super) is_too_deep: bool,
}

impl<'a> Pairs<'a> {
    pub(super) fn new(text: &'a [u8], max_depth: usize) -> Self {
        Self { rest: text, max_depth, is_too_deep: false }
    }
}

impl<'a> Iterator for Pairs<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let input = std::mem::take(&mut self.rest).trim_ascii_start();
        if input.is_empty() {
            return None;
        }
        let Some((key, input)) = split_key(input) else {
            return Some(Field { key: Text::default(), value: Text::from_literal(input) });
        };
        let (value, rest) = match input {
            [b'"', ..] => match split_quoted(input) {
                (_, [next, ..])
                    if !next.is_ascii_whitespace()
                        && let Some(split) = split_unescaped_quoted(input) =>
                {
                    split
                }
                split => split,
            },
            [b'{' | b'[', ..] | [b'&', b'{', ..] | [b'm', b'a', b'p', b'[', ..] => {
                let nested = split_bracketed(input, self.max_depth);
                self.is_too_deep = nested.is_none();
                nested?
            }
            _ => {
                let (word, rest) = split_first_word(input);
                (Text::from_literal(word), rest)
            }
        };
        self.rest = rest;
        Some(Field { key, value })
    }
}

/// Splits an old logrus value with unescaped inner quotes. The value ends before the next pair.
#[cold]
fn split_unescaped_quoted(input: &[u8]) -> Option<(Text<'_>, &[u8])> {
    let is_end = |offset: &usize| match &input[offset + 1..] {
        [b' ', rest @ ..] => starts_with_word_key(rest),
        rest => rest.is_empty(),
    };
    let end =
        memchr::memchr_iter(b'"', input).skip(1).take(MAX_UNESCAPED_QUOTE_COUNT).find(is_end)?;
    Some((Text::from_literal(&input[1..end]), &input[end + 1..]))
}

/// Splits `key=rest`.
#[inline(always)]
pub(super) fn split_key(input: &[u8]) -> Option<(Text<'_>, &[u8])> {
    if input.starts_with(b"\"") {
        let (key, rest) = split_quoted(input);
        return Some((key, rest.strip_prefix(b"=")?));
    }
    let end = find_delimiter(input, *b"=\"");
    (input.get(end) == Some(&b'=') && (1..=MAX_KEY_BYTES).contains(&end))
        .then(|| (Text::from_literal(&input[..end]), &input[end + 1..]))
}

/// Whether `text` starts with a one-word key and `=`.
pub(super) fn starts_with_word_key(text: &[u8]) -> bool {
    let is_key_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-./@".contains(byte);
    let length = find_delimiter(text, *b"= ");
    text.get(length) == Some(&b'=')
        && (1..=MAX_KEY_BYTES).contains(&length)
        && text[..length].iter().all(is_key_byte)
}

/// Splits before the first space.
#[inline]
pub(super) fn split_first_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(find_delimiter(text, *b" "))
}

#[inline(always)]
pub(super) fn trim_leading_space(text: &[u8]) -> &[u8] {
    text.trim_prefix(b" ")
}
