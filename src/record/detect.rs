//! Detects a record's built-in format and parses its [`Header`]. Runs on every line, so it reads
//! only as far as the level and timestamp.

use super::header::{is_level_key, is_time_key};
use super::json::Members;
use super::pairs::{Pairs, split_first_word, starts_with_word_key};
use super::scan::find_delimiter;
use super::text::split_quoted;
use super::{Field, Format, Header, Level, audit, console, envelope_object};

impl<'a> Header<'a> {
    /// Parses the header of a record in a built-in format that starts at the first byte of `text`.
    #[inline(always)]
    pub(super) fn detect(text: &'a [u8]) -> Option<Self> {
        match text.first()? {
            b'I' | b'W' | b'E' | b'F' if let Some(header) = parse_klog(text) => Some(header),
            b't' if let Some(header) = parse_logrus(text) => Some(header),
            b'{' if let Some(header) = parse_kubernetes(text) => Some(header),
            b'{' if text.starts_with(audit::EVENT_PREFIX) => Some(audit::parse_header(text)),
            b'{' => parse_json(text),
            b'1' | b'2' => console::parse_header(text),
            b'A'..=b'Z' if let Some(header) = parse_terminal(text) => Some(header),
            _ => parse_logfmt(text),
        }
    }

    /// Detects the header of a record without wrapper or prefix. Defaults to the plain format.
    pub fn from_text(text: &'a [u8]) -> Self {
        Self::detect(text).unwrap_or(Self::from_plain_text(text))
    }
}

/// Parses a klog header: `I0412 09:15:02.123456       1 file.go:123] message`.
#[inline(always)]
pub(super) fn parse_klog(text: &[u8]) -> Option<Header<'_>> {
    let [
        letter,
        b'0' | b'1',
        b'0'..=b'9',
        b'0'..=b'3',
        b'0'..=b'9',
        b' ',
        _,
        _,
        b':',
        _,
        _,
        b':',
        _,
        _,
        b'.',
        ..,
    ] = text
    else {
        return None;
    };
    let end =
        if text.get(21) == Some(&b' ') { 21 } else { 14 + split_first_word(&text[14..]).0.len() };
    let level = Level::from_letter(*letter)?;
    Some(Header {
        format: Format::Klog,
        declared: None,
        level,
        timestamp: &text[1..end],
        text,
        body: &text[end..],
    })
}

/// Parses logrus terminal output, `INFO[0012] message`. The brackets contain a timestamp or the
/// seconds since the program started.
fn parse_terminal(text: &[u8]) -> Option<Header<'_>> {
    let rest = text.get(4..)?.strip_prefix(b"[")?;
    let level = Level::from_word(&text[..4])?;
    let end = memchr::memchr(b']', rest)?;
    Some(Header {
        format: Format::Terminal,
        declared: None,
        level,
        timestamp: &rest[..end],
        text,
        body: &rest[end + 1..],
    })
}

/// Fast path for the fixed `time="…" level=…` prefix that logrus writes.
#[inline(always)]
fn parse_logrus(text: &[u8]) -> Option<Header<'_>> {
    let rest = text.strip_prefix(b"time=\"")?;
    let (timestamp, rest) = rest.split_at(find_delimiter(rest, *b"\""));
    let rest = rest.strip_prefix(b"\" level=")?;
    let (word, body) = split_first_word(rest);
    // Without a `msg` field, the whole line is the message.
    let body = if body.starts_with(b" msg=") { body } else { text };
    Some(Header {
        format: Format::Logfmt,
        declared: None,
        level: Level::from_word(word)?,
        timestamp,
        text,
        body,
    })
}

fn parse_logfmt(text: &[u8]) -> Option<Header<'_>> {
    if !starts_with_word_key(text) {
        return None;
    }
    parse_header_fields(Format::Logfmt, text, Pairs::new(text, usize::MAX))
}

/// Parses Kubernetes JSON, which starts with the time in milliseconds and has no level field. An
/// info record has a `v` field after any logger values. An error record has no `v` field, except
/// before Kubernetes 1.23, where `v` follows `err`.
#[inline(always)]
fn parse_kubernetes(text: &[u8]) -> Option<Header<'_>> {
    let rest = text.strip_prefix(b"{\"ts\":")?;
    let (timestamp, mut rest) = rest.split_at(find_delimiter(rest, *b","));
    let (milliseconds, fraction) = timestamp.split_first_chunk::<13>()?;
    if !milliseconds.iter().all(u8::is_ascii_digit) || !matches!(fraction, [] | [b'.', ..]) {
        return None;
    }
    for key in [&b",\"logger\":"[..], b",\"caller\":"] {
        if let Some(value) = rest.strip_prefix(key) {
            rest = split_quoted(value).1;
        }
    }
    let rest = split_quoted(rest.strip_prefix(b",\"msg\":")?).1;
    let level =
        if rest.starts_with(b",\"v\":") { Level::Info } else { infer_kubernetes_level(rest)? };
    Some(Header { format: Format::Json, declared: None, level, timestamp, text, body: text })
}

/// Infers the level from `v` and `err`. Returns `None` if the record has an explicit level.
fn infer_kubernetes_level(after_message: &[u8]) -> Option<Level> {
    for Field { key, value } in Members::from_remaining(after_message) {
        match key.raw {
            b"v" => return Some(Level::Info),
            b"err" => break,
            key if is_level_key(key) && Level::from_word(value.raw).is_some() => return None,
            _ => {}
        }
    }
    Some(Level::Error)
}

fn parse_json(text: &[u8]) -> Option<Header<'_>> {
    parse_header_fields(Format::Json, text, Members::new(text, usize::MAX))
}

/// Consumes `fields` until the level and timestamp are found. Returns `None` if `fields` is empty.
#[inline(always)]
fn parse_header_fields<'a>(
    format: Format,
    text: &'a [u8],
    fields: impl Iterator<Item = Field<'a>>,
) -> Option<Header<'a>> {
    let mut level = None;
    let mut timestamp = None;
    let mut has_field = false;
    for Field { key, value } in fields {
        has_field = true;
        if is_level_key(key.raw) {
            level = level.or(Level::from_word(value.raw));
        } else if is_time_key(key.raw) {
            timestamp = timestamp.or(Some(value.raw));
        } else if key.raw == b"auditID"
            && format == Format::Json
            && audit::find_timestamp(text).is_some()
        {
            return Some(audit::parse_header(text));
        } else if envelope_object::is_envelope_key(key.raw) && envelope_object::is_envelope(text) {
            return Some(Header { format, ..Header::from_plain_text(text) });
        }
        if level.is_some() && timestamp.is_some() {
            break;
        }
    }
    let level = level.unwrap_or_default();
    let timestamp = timestamp.unwrap_or_default();
    has_field.then_some(Header { format, declared: None, level, timestamp, text, body: text })
}
