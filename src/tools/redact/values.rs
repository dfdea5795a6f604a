//! Finds the extent of a value, which is quoted, bracketed or unquoted.
//!
//! Quotes and brackets are preserved, so that a masked line still parses in its format.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Secret;
use super::decode::DecodedText;
use super::keys::{KeyKind, compile_regex, is_key_byte};

/// The maximum number of bytes that `match_prefix` searches, which bounds the cost of each match.
const MAX_LOOKAHEAD_BYTES: usize = 256;

/// Matches an opening bracket or quote with an optional type prefix, as in `[]string{`, `Some(` and
/// `b'`.
static OPENING_DELIMITER: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r#"^(?:(?:map\[string\]|\[\])[\w.\[\]*]*(?: \{\})?[{(]|&?[a-z0-9]+\.[A-Z]\w*\{|&\w*\{"#,
        r#"|(?:Some|String|Secret|\*?string)\(|map\[|[\[{(]|[bru]?["'`])"#,
    ))
});
static AUTH_SCHEME: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"^(?i:bearer|basic|token|digest|negotiate|ntlm|apikey|oauth|ssws|splunk) +")
});
/// The scheme of an `Authorization` header can be any word.
static ANY_AUTH_SCHEME: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^[A-Za-z][\w-]* +"));
static NEXT_PARAMETER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^&[\w.-]+="));
/// A field of a reference to a Secret.
static REFERENCE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r#"^"?(?i:name|namespace|secretName)"?[:=] ?(?:"[\w.-]*"|[\w.-]*)"#)
});

/// A sensitive key, and the index at which its value starts.
pub(super) struct Pair {
    pub(super) key: Range<usize>,
    pub(super) kind: KeyKind,
    pub(super) value_start: usize,
}

pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

/// Matches the anchored `regex` against `text` at index `start`. Returns the end index of the
/// match.
pub(super) fn match_prefix(regex: &Regex, text: &DecodedText, start: usize) -> Option<usize> {
    let window = text.bytes.get(start..text.bytes.len().min(start + MAX_LOOKAHEAD_BYTES))?;
    Some(start + regex.find(window)?.end())
}

/// Scans quoted, bracketed and unquoted values. A value that starts inside an earlier value of the
/// same form is skipped, so each byte is scanned at most once for each of the three forms.
pub(super) struct ValueScanner<'t> {
    text: &'t DecodedText,
    quoted_end: usize,
    bracketed_end: usize,
    unquoted_end: usize,
}

impl<'t> ValueScanner<'t> {
    pub(super) fn new(text: &'t DecodedText) -> Self {
        Self { text, quoted_end: 0, bracketed_end: 0, unquoted_end: 0 }
    }

    pub(super) fn scan_value(&mut self, pair: &Pair) -> Vec<Secret> {
        let text = self.text;
        let mut secrets = match match_prefix(&OPENING_DELIMITER, text, pair.value_start) {
            Some(start) if is_quote(text.get_byte(start - 1)) => {
                Vec::from_iter(self.scan_quoted(pair, start))
            }
            Some(start) => self.scan_bracketed(pair, start),
            None => Vec::from_iter(self.scan_unquoted(pair)),
        };
        secrets.retain(|secret| !pair.kind.is_public_value(&text.bytes[secret.range.clone()]));
        secrets
    }

    fn scan_quoted(&mut self, pair: &Pair, start: usize) -> Option<Secret> {
        // After a JSON key, the quote at `start - 1` always opens the value, even if an unbalanced
        // quote precedes the key.
        let is_outside = !self.has_json_key(pair) && self.ends_enclosing_string(start - 1);
        if start < self.quoted_end || is_outside {
            return None;
        }
        self.quoted_end = self.find_closing_quote(start - 1);
        Some((start..self.quoted_end).into())
    }

    /// Whether the byte at `index` is the quote that ends a string opened earlier.
    fn ends_enclosing_string(&self, index: usize) -> bool {
        let text = self.text;
        let is_before_delimiter = match text.get_byte(index + 1) {
            b',' => is_quote(text.get_byte(index + 2)) || text.get_byte(index + 2) == b' ',
            next => next.is_ascii_whitespace() || b"\":;)]}".contains(&next),
        };
        text.is_closing_quote(index) && is_before_delimiter
    }

    /// Returns the index of the closing quote, or the text's length if the string is unterminated.
    fn find_closing_quote(&self, opening_index: usize) -> usize {
        let text = self.text;
        let quote = text.get_byte(opening_index);
        let depth = text.get_depth(opening_index);
        let is_delimiter = |index| text.get_byte(index) == quote && text.get_depth(index) <= depth;
        let mut index = opening_index + 1;
        while index < text.bytes.len() {
            if is_delimiter(index) {
                // SQL and YAML escape a single quote by doubling it.
                if quote == b'\'' && is_delimiter(index + 1) {
                    index += 1;
                } else if !text.get_byte(index + 1).is_ascii_alphanumeric() {
                    break;
                }
            }
            index += 1;
        }
        index.min(text.bytes.len())
    }

    /// Returns a `Secret` for each item from `start` to the matching closing bracket, except quoted
    /// keys and fields that match `REFERENCE_FIELD`.
    fn scan_bracketed(&mut self, pair: &Pair, start: usize) -> Vec<Secret> {
        let text = self.text;
        let mut secrets = Vec::new();
        if start <= self.bracketed_end {
            return secrets;
        }
        let mut index = start;
        let mut nesting_depth = 1;
        while index < text.bytes.len() && nesting_depth > 0 && !self.ends_enclosing_string(index) {
            let byte = text.get_byte(index);
            if let Some(end) = match_prefix(&REFERENCE_FIELD, text, index) {
                index = end;
            } else if is_quote(byte) {
                let end = self.find_closing_quote(index);
                if text.get_byte(end + 1) != b':' {
                    secrets.push((index + 1..end).into());
                }
                index = end + 1;
            } else if is_item_byte(byte) || byte == b':' && !is_quote(text.get_byte(index - 1)) {
                let end = text.skip_while(index + 1, |byte| is_item_byte(byte) || byte == b':');
                secrets.push(self.create_unquoted_secret(pair, index..end));
                index = end;
            } else {
                nesting_depth += usize::from(b"[{(".contains(&byte));
                nesting_depth -= usize::from(b"]})".contains(&byte));
                index += 1;
            }
        }
        self.bracketed_end = index;
        // In `password=(a)b` the brackets are part of an unquoted value.
        if nesting_depth == 0
            && (is_item_byte(text.get_byte(index)) && text.get_byte(index) != b'&')
        {
            secrets.extend(self.scan_unquoted(pair));
        }
        secrets
    }

    fn scan_unquoted(&mut self, pair: &Pair) -> Option<Secret> {
        let text = self.text;
        let start = match_prefix(&AUTH_SCHEME, text, pair.value_start).unwrap_or(pair.value_start);
        if start < self.unquoted_end {
            return None;
        }
        let mut scan_start = start;
        // The first word of an `Authorization` value may be an unknown scheme or the credential, so
        // the first two words are both masked.
        if start == pair.value_start && self.has_key_suffix(pair, "authorization") {
            scan_start = match_prefix(&ANY_AUTH_SCHEME, text, start).unwrap_or(start);
        }
        let mut end = (scan_start..text.bytes.len())
            .find(|&index| self.ends_unquoted_value(pair, index))
            .unwrap_or(text.bytes.len());
        self.unquoted_end = end;
        while end > start + 1 && b",;:)]}'".contains(&text.get_byte(end - 1)) {
            end -= 1;
        }
        Some(self.create_unquoted_secret(pair, start..end))
    }

    fn ends_unquoted_value(&self, pair: &Pair, index: usize) -> bool {
        let text = self.text;
        let before_key = text.bytes[..pair.key.start].last().copied();
        // A delimiter that is escaped more deeply than the separator is part of the value.
        let depth = text.get_depth(pair.value_start - 1);
        match text.get_byte(index) {
            b'\n' | b'\r' | b'\t' => text.get_depth(index) <= depth || self.is_at_next_field(index),
            b' ' => {
                let is_in_cookie_list =
                    text.get_byte(index - 1) == b';' && self.has_key_suffix(pair, "cookie");
                text.get_depth(index) <= depth && !is_in_cookie_list
            }
            b'"' => self.ends_enclosing_string(index),
            b',' | b'}' => self.has_json_key(pair),
            b'<' => before_key == Some(b'<') && text.get_byte(index + 1) == b'/',
            b'&' => {
                matches!(before_key, Some(b'?' | b'&'))
                    && match_prefix(&NEXT_PARAMETER, text, index)
                        .is_some_and(|end| text.get_depth(end - 1) <= depth)
            }
            _ => false,
        }
    }

    /// Whether the escaped line break or tab at `index` is followed by whitespace or the end of the
    /// text, or by a word that ends at whitespace, `:`, `=` or the end of the text.
    fn is_at_next_field(&self, index: usize) -> bool {
        let next = self.text.get_byte(self.text.skip_while(index + 1, is_key_byte));
        next.is_ascii_whitespace() || b":=".contains(&next)
    }

    fn has_key_suffix(&self, pair: &Pair, suffix: &str) -> bool {
        let key = &self.text.bytes[pair.key.clone()];
        key[key.len().saturating_sub(suffix.len())..].eq_ignore_ascii_case(suffix.as_bytes())
    }

    fn has_json_key(&self, pair: &Pair) -> bool {
        self.text.bytes[pair.key.end..].starts_with(b"\":")
    }

    fn create_unquoted_secret(&self, pair: &Pair, range: Range<usize>) -> Secret {
        let is_number = self.has_json_key(pair)
            && self.text.bytes[range.clone()].iter().all(|byte| b"0123456789.-".contains(byte));
        Secret { range, quote: pair.key.end..pair.key.end + usize::from(is_number) }
    }
}

fn is_item_byte(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !is_quote(byte) && !b"[]{}(),:".contains(&byte)
}
