//! Iterates over the members of a JSON object as slices of the line.
//!
//! A strict parser would reject the truncated lines and invalid bytes that logs contain, and would
//! parse the whole object when the first members suffice.

use super::scan::find_delimiter;
use super::text::split_quoted;
use super::{Field, Text};
use crate::text::is_equal_bytes;

/// Yields members until the end of the object or the first syntax error.
pub(super) struct Members<'a> {
    rest: &'a [u8],
    max_depth: usize,
    pub(super) is_too_deep: bool,
}

impl<'a> Members<'a> {
    pub(super) fn new(object: &'a [u8], max_depth: usize) -> Self {
        Self { rest: object.strip_prefix(b"{").unwrap_or_default(), max_depth, is_too_deep: false }
    }

    /// Iterates over the members in `rest`, the text after a member's value.
    pub(super) fn from_remaining(rest: &'a [u8]) -> Self {
        Self { rest: skip_comma(rest), max_depth: usize::MAX, is_too_deep: false }
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let input = std::mem::take(&mut self.rest).trim_ascii_start();
        if !input.starts_with(b"\"") {
            return None;
        }
        let (key, rest) = split_quoted(input);
        let input = rest.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        let split = split_value(input, self.max_depth.saturating_sub(1));
        self.is_too_deep = split.is_none() && !input.is_empty();
        let (value, rest) = split?;
        self.rest = skip_comma(rest);
        Some(Field { key, value })
    }
}

/// Splits `input` after its first value. Returns `None` if `input` is empty or the value is nested
/// deeper than `max_depth`.
#[inline(always)]
fn split_value(input: &[u8], max_depth: usize) -> Option<(Text<'_>, &[u8])> {
    match input.first()? {
        b'"' => Some(split_quoted(input)),
        b'{' | b'[' => split_bracketed(input, max_depth),
        _ => {
            let end = find_delimiter(input, *b",}]");
            Some((Text::from_literal(input[..end].trim_ascii_end()), &input[end..]))
        }
    }
}

pub(super) fn iter_elements(array: &[u8]) -> impl Iterator<Item = Text<'_>> {
    let mut rest = array.strip_prefix(b"[").unwrap_or_default();
    std::iter::from_fn(move || {
        let input = Some(rest.trim_ascii_start()).filter(|input| !input.starts_with(b"]"))?;
        let (element, remaining) = split_value(input, usize::MAX)?;
        rest = skip_comma(remaining);
        Some(element)
    })
}

/// Finds the value at `path`, such as `user.groups.0`, in `members`. Each dot in `path` may be a
/// separator or part of a key.
#[inline]
pub(super) fn find_path<'a>(
    mut members: impl Iterator<Item = Field<'a>>,
    path: &[u8],
) -> Option<Text<'a>> {
    members.find_map(|Field { key, value }| {
        // Fast rejection: most keys differ from `path` in the first byte.
        if key.raw.first().is_some_and(|first| Some(first) != path.first()) {
            return None;
        }
        let (_, rest) = path
            .split_at_checked(key.raw.len())
            .filter(|(start, _)| is_equal_bytes(start, key.raw))?;
        if rest.is_empty() {
            Some(value)
        } else {
            find_nested_path(value, rest.strip_prefix(b".")?)
        }
    })
}

fn find_nested_path<'a>(container: Text<'a>, path: &[u8]) -> Option<Text<'a>> {
    if !container.raw.starts_with(b"[") {
        return find_path(Members::new(container.raw, usize::MAX), path);
    }
    let (index, rest) = path.split_at(find_delimiter(path, *b"."));
    let element = iter_elements(container.raw).nth(str::from_utf8(index).ok()?.parse().ok()?)?;
    if rest.is_empty() { Some(element) } else { find_nested_path(element, &rest[1..]) }
}

#[inline(always)]
fn skip_comma(rest: &[u8]) -> &[u8] {
    rest.trim_ascii_start().strip_prefix(b",").unwrap_or_default()
}

/// Splits `input` after the bracket that closes its first bracket. Returns `None` if the nesting
/// depth exceeds `max_depth`.
pub(super) fn split_bracketed(input: &[u8], max_depth: usize) -> Option<(Text<'_>, &[u8])> {
    let mut rest = input;
    let mut depth = 0usize;
    loop {
        rest = &rest[find_delimiter(rest, *b"\"{[}]")..];
        let Some((&byte, remaining)) = rest.split_first() else { break };
        rest = if byte == b'"' { split_quoted(rest).1 } else { remaining };
        match byte {
            b'{' | b'[' if depth == max_depth => return None,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    Some((Text::from_literal(&input[..input.len() - rest.len()]), rest))
}
