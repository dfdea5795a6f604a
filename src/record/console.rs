//! Parses zap's console encoding: `TIME LEVEL [logger] [caller] message [{fields}]`.
//!
//! zap separates columns with tabs. Pasted text has one or more spaces instead.

use memchr::{memchr, memmem};

use super::pairs::split_first_word;
use super::timestamp::{split_epoch, split_iso};
use super::{Format, Header, Level};

pub(super) fn parse_header(text: &[u8]) -> Option<Header<'_>> {
    let (timestamp, rest) = split_iso(text).or_else(|| split_epoch(text))?;
    let rest = rest.trim_ascii_start();
    let (word, body) = rest.split_at(rest.iter().take(12).position(u8::is_ascii_whitespace)?);
    let level = match word {
        [letter] if split_first_word(body.trim_ascii_start()).0.ends_with(b"]") => {
            Level::from_letter(*letter)?
        }
        // A capitalised word followed by a space starts a sentence and is not a level.
        [b'A'..=b'Z', .., b'a'..=b'z'] if body.starts_with(b" ") => return None,
        [b'[', word @ .., b']'] | word => Level::from_word(word)?,
    };
    Some(Header { format: Format::Console, declared: None, level, timestamp, text, body })
}

#[derive(Default)]
pub(super) struct Columns<'a> {
    pub(super) logger: &'a [u8],
    pub(super) caller: &'a [u8],
    pub(super) message: &'a [u8],
    pub(super) json_fields: &'a [u8],
}

pub(super) fn split_columns(body: &[u8]) -> Columns<'_> {
    let is_tab_separated = body.starts_with(b"\t");
    let is_space_padded = body.starts_with(b"  ");
    let object_prefix: &[u8] = if is_tab_separated { b"\t{\"" } else { b" {\"" };
    let (text, json_fields) =
        body.split_at(memmem::find(body, object_prefix).unwrap_or(body.len()));
    let mut columns = Columns {
        message: text.trim_ascii(),
        json_fields: json_fields.trim_ascii(),
        ..Columns::default()
    };
    while columns.caller.is_empty() {
        let text = columns.message;
        let (word, rest) =
            text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
        let is_column = rest.starts_with(b"\t") || (!is_tab_separated && rest.starts_with(b"  "));
        let is_caller = memmem::find(word, b".go:").is_some();
        let is_dotted_name =
            memchr(b'.', word).is_some() && word.last().is_some_and(u8::is_ascii_alphanumeric);
        let is_probable_column = !is_tab_separated
            && !is_space_padded
            && !rest.is_empty()
            && (is_caller || is_dotted_name && !json_fields.is_empty());
        if !is_column && !is_probable_column {
            break;
        } else if is_caller {
            columns.caller = word.trim_suffix(b"]");
        } else if columns.logger.is_empty() {
            columns.logger = word;
        } else {
            break;
        }
        columns.message = rest.trim_ascii_start();
    }
    columns
}
