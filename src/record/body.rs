//! Parses the text after the [`Header`] into a message, caller, logger and fields.

use std::borrow::Cow;

use memchr::{memchr_iter, memmem};

use super::json::Members;
use super::pairs::{self, Pairs, split_first_word, starts_with_word_key};
use super::scan::{DelimiterBitmap, find_delimiter};
use super::text::split_quoted;
use super::{Field, Format, Header, PathTrie, Record, Text, console, detect};

impl<'a> Record<'a> {
    /// Parses the record of `header` into temporary buffers and passes the `Record` to `callback`.
    pub fn with_parsed<T>(
        header: &Header,
        max_depth: usize,
        callback: impl FnOnce(&Record) -> T,
    ) -> T {
        callback(&Record::parse(header, max_depth, Record::default(), &mut Vec::new()))
    }

    /// Extracts only the values at `paths` from a JSON record. Reuses the vectors of `recycled`.
    #[inline]
    pub fn from_paths(
        header: &Header<'a>,
        paths: &PathTrie,
        recycled: Self,
        delimiters: &mut DelimiterBitmap,
    ) -> Self {
        let mut record = Self {
            format_index: header.format_index(),
            level: header.level,
            message: header.text.into(),
            ..recycled
        };
        paths.extract_values(header.text, delimiters, &mut record.path_values);
        record
    }

    /// Parses the record of `header`, with values nested up to `max_depth`. Reuses the vectors of
    /// `recycled`. A message that contains escapes is unescaped into `buffer`.
    #[inline(always)]
    pub fn parse(
        header: &Header<'a>,
        max_depth: usize,
        recycled: Self,
        buffer: &'a mut Vec<u8>,
    ) -> Self {
        let mut record =
            Record { format_index: header.format_index(), level: header.level, ..recycled };
        let mut message = match header.format {
            Format::Klog => record.read_klog(header.body, max_depth),
            Format::Declared => record.read_groups(header, max_depth),
            Format::Trace => Text::from_literal(header.text),
            Format::Json | Format::Audit => {
                record.read_members(header.body, max_depth);
                record.take_message().unwrap_or(Text::from_literal(header.text))
            }
            Format::Logfmt => {
                record.read_pairs(header.body, max_depth);
                record.take_message().unwrap_or(Text::from_literal(header.text))
            }
            Format::Console => {
                let columns = console::split_columns(header.body);
                record.logger = columns.logger.into();
                record.caller = columns.caller.into();
                record.read_members(columns.json_fields, max_depth);
                Text::from_literal(columns.message)
            }
            Format::Terminal => {
                let text = header.body.trim_ascii_start();
                let end = memchr_iter(b' ', text)
                    .find(|&offset| starts_with_word_key(&text[offset + 1..]));
                let (message, pairs) = text.split_at(end.unwrap_or(text.len()));
                record.read_pairs(pairs, max_depth);
                Text::from_literal(message)
            }
            // klog with `-skip_headers` writes structured messages without a header.
            Format::Plain => record
                .read_structured(header.text, max_depth)
                .unwrap_or(Text::from_literal(header.text)),
        };
        if message.escape_count > 0 {
            buffer.clear();
            super::unescape_into(message.raw, buffer);
            message = Text::from_literal(buffer);
        }
        // Some programs pass a whole klog line to another logger as the message.
        if let Some(inner_header) = detect::parse_klog(message.raw.trim_ascii_end()) {
            message = record.read_klog(inner_header.body, max_depth);
        }
        record.message = match message.to_bytes() {
            Cow::Borrowed(text) => text.trim_ascii_end().into(),
            Cow::Owned(text) => text.trim_ascii_end().to_vec().into(),
        };
        record.take_caller_and_logger();
        record
    }

    /// Reads the named groups of a declared format, and returns the message.
    fn read_groups(&mut self, header: &Header<'a>, max_depth: usize) -> Text<'a> {
        let mut message = header.text;
        if let Some(format) = header.declared {
            format.visit_groups(header.text, |name, value| match name {
                "time" | "level" => {}
                "message" => message = value,
                "pairs" => self.read_pairs(value, max_depth),
                _ => self.fields.push(Field {
                    key: Text::from_literal(name.as_bytes()),
                    value: Text::from_literal(value),
                }),
            });
        }
        self.read_structured(message, max_depth).unwrap_or(Text::from_literal(message))
    }

    /// Reads `PID file.go:123] message`, and returns the message.
    fn read_klog(&mut self, body: &'a [u8], max_depth: usize) -> Text<'a> {
        let end = find_delimiter(body, *b"]");
        let Some(text) = body.get(end + 1..) else {
            return Text::from_literal(body.trim_ascii_start());
        };
        let start = memchr::memrchr(b' ', &body[..end]).map_or(0, |space| space + 1);
        self.caller = body[start..end].into();
        let text = text.trim_ascii_start();
        self.read_structured(text, max_depth)
            .or_else(|| self.read_klogr(text, max_depth))
            .unwrap_or(Text::from_literal(text))
    }

    /// Parses `text` as `"message" key="value"`, stores the fields and returns the message. Returns
    /// `None` if `text` has another syntax.
    fn read_structured(&mut self, text: &'a [u8], max_depth: usize) -> Option<Text<'a>> {
        if !text.starts_with(b"\"") {
            return None;
        }
        let (message, rest) = split_quoted(text);
        if !rest.is_empty() {
            pairs::split_key(rest.strip_prefix(b" ")?)?;
        }
        self.read_pairs(rest, max_depth);
        Some(message)
    }

    /// Parses `text` as `[logger] "msg"="message" "key"="value"`, stores the logger and fields, and
    /// returns the message. Returns `None` if `text` has another syntax.
    fn read_klogr(&mut self, text: &'a [u8], max_depth: usize) -> Option<Text<'a>> {
        let (logger, rest) =
            if text.starts_with(b"\"") { (&[][..], text) } else { split_first_word(text) };
        let rest = rest.trim_ascii_start();
        if !rest.starts_with(b"\"") || memmem::find(rest, b"\"msg\"=").is_none() {
            return None;
        }
        pairs::split_key(rest)?;
        self.logger = logger.trim_suffix(b":").into();
        self.read_pairs(rest, max_depth);
        self.take_message()
    }

    fn read_pairs(&mut self, text: &'a [u8], max_depth: usize) {
        let mut pairs = Pairs::new(text, max_depth);
        self.fields.extend(&mut pairs);
        self.is_too_deep |= pairs.is_too_deep;
    }

    fn read_members(&mut self, text: &'a [u8], max_depth: usize) {
        let mut members = Members::new(text, max_depth);
        self.fields.extend(&mut members);
        self.is_too_deep |= members.is_too_deep;
    }

    fn take_message(&mut self) -> Option<Text<'a>> {
        let find_key = |key: &[u8]| self.fields.iter().position(|field| field.key.raw == key);
        let index = find_key(b"msg")
            .or_else(|| find_key(b"message"))
            .or_else(|| find_key(b"textPayload"))?;
        Some(self.fields.remove(index).value)
    }

    fn take_caller_and_logger(&mut self) {
        self.fields.retain(|field| {
            let name = match field.key.raw {
                b"caller" if self.caller.is_empty() => &mut self.caller,
                b"logger" if self.logger.is_empty() => &mut self.logger,
                _ => return true,
            };
            *name = field.value.to_bytes();
            false
        });
    }
}
