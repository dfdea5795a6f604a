//! Borrowed slices of a line: possibly escaped text, and key-value fields.

use std::borrow::Cow;

use super::escape::unescape_into;
use super::scan::find_delimiter;

/// A slice of a line that is unescaped on access.
#[derive(Clone, Copy, Debug, Default)]
pub struct Text<'a> {
    pub(super) raw: &'a [u8],
    /// The number of escapes in `raw`. A `usize` is copied faster than a `bool` and its padding.
    pub(super) escape_count: usize,
}

impl<'a> Text<'a> {
    pub(super) fn from_literal(raw: &'a [u8]) -> Self {
        Self { raw, escape_count: 0 }
    }

    #[inline(always)]
    pub fn to_bytes(self) -> Cow<'a, [u8]> {
        if self.escape_count == 0 {
            Cow::Borrowed(self.raw)
        } else {
            Cow::Owned(self.to_unescaped())
        }
    }

    #[inline(never)]
    fn to_unescaped(self) -> Vec<u8> {
        let mut unescaped_bytes = Vec::with_capacity(self.raw.len());
        unescape_into(self.raw, &mut unescaped_bytes);
        unescaped_bytes
    }
}

/// A key and its value.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub key: Text<'a>,
    pub value: Text<'a>,
}

/// Splits `"text"rest`. An unterminated string extends to the end of `input`.
#[inline(always)]
pub(super) fn split_quoted(input: &[u8]) -> (Text<'_>, &[u8]) {
    let content = input.get(1..).unwrap_or_default();
    let mut offset = 0;
    let mut escape_count = 0;
    while let Some(rest) = content.get(offset..) {
        offset += find_delimiter(rest, *b"\"\\");
        match content.get(offset) {
            Some(b'"') => {
                return (Text { raw: &content[..offset], escape_count }, &content[offset + 1..]);
            }
            Some(_) => {
                offset += 2;
                escape_count += 1;
            }
            None => break,
        }
    }
    (Text { raw: content, escape_count }, &[])
}
