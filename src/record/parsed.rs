//! A parsed [`Record`] and its accessors. The `body` module constructs it.

use std::borrow::Cow;

use super::{Field, Level, Text, header, json};

/// One parsed log record.
#[derive(Debug, Default)]
pub struct Record<'a> {
    /// The value of `Header::format_index`.
    pub format_index: usize,
    pub level: Level,
    pub message: Cow<'a, [u8]>,
    pub caller: Cow<'a, [u8]>,
    pub logger: Cow<'a, [u8]>,
    /// All key-value pairs except the message, caller and logger.
    pub fields: Vec<Field<'a>>,
    /// The value of each `PathTrie` slot. `from_paths` fills this vector instead of `fields`.
    pub path_values: Vec<Option<Text<'a>>>,
    /// A value exceeded the nesting limit, so that value and all later fields are missing.
    pub is_too_deep: bool,
}

impl<'a> Record<'a> {
    /// Returns the value of the last field named `key`. A dotted `key` can also select a value
    /// inside a JSON object or array.
    pub fn get_field(&self, key: &[u8]) -> Option<Text<'a>> {
        json::find_path(self.fields.iter().rev().copied(), key)
    }

    pub fn error(&self) -> Option<Text<'a>> {
        self.get_field(b"err").or_else(|| self.get_field(b"error"))
    }

    /// Yields the message after each possible header: a leading `NAME: `, or any text that ends in
    /// `]`, `>` or `|` and a space.
    pub fn iter_message_suffixes(&self) -> impl Iterator<Item = &[u8]> {
        let message = &*self.message;
        let name_end = memchr::memchr(b' ', message)
            .and_then(|space| space.checked_sub(1))
            .filter(|&end| message[end] == b':');
        let header_ends =
            memchr::memchr3_iter(b']', b'>', b'|', &message[..message.len().min(MAX_HEADER_BYTES)]);
        name_end
            .into_iter()
            .chain(header_ends)
            .filter_map(|end| message[end + 1..].strip_prefix(b" "))
    }

    /// Yields all field values, and then the keys that contain escapes, because some programs log
    /// an error message as a key.
    pub fn field_texts(&self) -> impl Iterator<Item = Text<'a>> {
        let values = self.fields.iter().map(|field| field.value);
        values.chain(self.fields.iter().map(|field| field.key).filter(|key| key.escape_count > 0))
    }

    /// The subset of [`Self::field_texts`] that describes an error.
    pub fn error_texts(&self) -> impl Iterator<Item = Text<'a>> {
        let values =
            self.fields.iter().filter(|field| is_error_key(field.key.raw)).map(|field| field.value);
        values.chain(self.fields.iter().map(|field| field.key).filter(|key| key.escape_count > 0))
    }

    /// Yields the fields other than the timestamp, level and verbosity.
    pub fn detail_fields(&self) -> impl Iterator<Item = &Field<'a>> {
        let is_header_key =
            |key| header::is_time_key(key) || header::is_level_key(key) || key == b"v";
        self.fields.iter().filter(move |field| !is_header_key(field.key.raw))
    }

    /// Returns an empty record that keeps the vectors' allocations for reuse.
    #[inline(always)]
    pub fn recycle(mut self) -> Record<'static> {
        self.fields.clear();
        self.path_values.clear();
        // Collecting in place reuses a vector's allocation if the element layout is unchanged.
        let empty_field = Field { key: Text::default(), value: Text::default() };
        Record {
            fields: self.fields.into_iter().map(|_| empty_field).collect(),
            path_values: self.path_values.into_iter().map(|_| None).collect(),
            ..Record::default()
        }
    }
}

const MAX_HEADER_BYTES: usize = 256;

fn is_error_key(key: &[u8]) -> bool {
    let equals_ignore_case = |part: Option<&[u8]>, word: &str| {
        part.is_some_and(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    let ends_with = |word: &&str| {
        equals_ignore_case(key.len().checked_sub(word.len()).map(|start| &key[start..]), word)
    };
    equals_ignore_case(key.get(..3), "err")
        || ["err", "error", "errors", "exception"].iter().any(ends_with)
        || matches!(key, b"cause" | b"reason" | b"message")
}
