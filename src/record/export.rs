//! Parses *exports*: files that must be buffered completely to sort their records. These are JSON
//! documents, CSV tables and newest-first logs.

mod table;

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::assembler::{Assembler, Output, parse_line_time};
use super::envelope::{self, LineCounter, MAX_ENVELOPE_DEPTH};
use super::envelope_object;
use super::line::{Line, Writer, strip_bom};
use super::timestamp::{ParsedTimestamp, TimeValue};
use super::{DeclaredFormats, Header, Level, RawRecord, audit};
use crate::limits::{LimitHits, Limits};
use crate::time::Micros;

/// The number of leading lines used to detect a file's format and order.
const SAMPLE_LINE_COUNT: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
enum ExportFormat {
    Json,
    Csv { delimiter: u8 },
    Lines,
}

/// The buffered content of an export file.
pub struct Export {
    format: ExportFormat,
    /// The length of the text, such as a title, before the document or table.
    preamble_bytes: usize,
    text: Vec<u8>,
    /// The size limit. `text` is discarded when `size_bytes` exceeds it.
    max_bytes: usize,
    size_bytes: usize,
    /// The file's modification time.
    modified_time: Micros,
}

impl Export {
    /// Creates an empty `Export` if `start`, the first bytes of a file, indicates an export format.
    pub fn from_first_bytes(start: &[u8], modified_time: Micros, max_bytes: usize) -> Option<Self> {
        let (format, preamble_bytes) = ExportFormat::detect_format(start, modified_time)?;
        Some(Self {
            format,
            preamble_bytes,
            text: Vec::new(),
            max_bytes,
            size_bytes: 0,
            modified_time,
        })
    }

    pub fn append_rows(&mut self, text: &[u8]) {
        self.size_bytes += text.len();
        if self.size_bytes > self.max_bytes {
            self.text = Vec::new()
        } else {
            self.text.extend_from_slice(text)
        }
    }

    /// Whether the file is a JSON or CSV document, whose raw lines are not records.
    pub fn is_document(&self) -> bool {
        self.format != ExportFormat::Lines
    }

    pub fn is_too_large(&self) -> bool {
        self.size_bytes > self.max_bytes
    }

    /// Parses the rows and sorts them oldest first.
    pub(super) fn parse_rows(&self) -> Result<Vec<Row<'_>>, String> {
        if self.is_too_large() {
            return Err(format!(
                "the export must be buffered in memory to sort its records, but has over {} bytes; split it or raise --limit.export-bytes",
                self.max_bytes
            ));
        }
        self.format.parse_rows(&self.text, self.preamble_bytes, self.modified_time)
    }
}

impl Assembler {
    /// Emits the records of a fully buffered `export`. Fails if it is malformed or too large.
    pub fn push_export(
        &mut self,
        export: &Export,
        formats: &DeclaredFormats,
        limits: &Limits,
        limit_hits: &mut LimitHits,
        emit: &mut dyn FnMut(&RawRecord),
    ) -> Result<(), String> {
        let output = &mut Output { formats, limits, limit_hits, emit };
        let rows = export.parse_rows()?;
        self.line_count += rows.len() as u64;
        for row in rows {
            self.push_payload(row.as_line(), 0, output);
        }
        Ok(())
    }
}

/// One log line extracted from an export.
pub(super) struct Row<'a> {
    text: Cow<'a, [u8]>,
    timestamp: Box<[u8]>,
    writer: Box<[u8]>,
    is_pod: bool,
    process_id: Box<[u8]>,
    line_number: u64,
    /// The sort key, from the audit event's or envelope's timestamp. A log record's own timestamp
    /// is not used, because its time zone may be unknown.
    time: Option<Micros>,
}

impl<'a> Row<'a> {
    fn new(text: Cow<'a, [u8]>, line: Line) -> Self {
        let timestamp =
            ParsedTimestamp::parse(audit::find_timestamp(&text).unwrap_or(line.timestamp));
        let time = timestamp.and_then(|timestamp| match timestamp.time {
            TimeValue::Utc(time) | TimeValue::Local(time) => Some(time),
            TimeValue::Yearless { .. } => None,
        });
        let Line { timestamp, writer: Writer { name, is_pod, process_id }, line_number, .. } = line;
        Self {
            text,
            timestamp: timestamp.into(),
            writer: name.into(),
            is_pod,
            process_id: process_id.into(),
            line_number,
            time,
        }
    }

    pub(super) fn as_line(&self) -> Line<'_> {
        let writer =
            Writer { name: &self.writer, is_pod: self.is_pod, process_id: &self.process_id };
        Line { timestamp: &self.timestamp, writer, ..Line::from_text(&self.text, self.line_number) }
    }
}

fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| b"\r\n".contains(byte))
}

impl ExportFormat {
    /// Detects the format and the preamble length. Returns `None` for a file that can be streamed
    /// line by line. `modified_time` supplies a missing year.
    fn detect_format(start: &[u8], modified_time: Micros) -> Option<(Self, usize)> {
        let start = strip_bom(start);
        let mut preamble_bytes = 0;
        for line in split_lines(start).take(SAMPLE_LINE_COUNT) {
            if let Some(format) = Self::detect_document(&start[preamble_bytes..], line.trim_ascii())
            {
                return Some((format, preamble_bytes));
            }
            if Header::from_text(line).level != Level::Unknown
                || parse_line_time(line, modified_time).is_some()
            {
                break;
            }
            preamble_bytes += line.len();
        }
        let sample = split_lines(start).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        let times =
            sample.take(SAMPLE_LINE_COUNT).filter_map(|line| parse_line_time(line, modified_time));
        is_newest_first(times).then_some((Self::Lines, 0))
    }

    /// Detects a JSON document or CSV table at the start of `text`, whose first line is
    /// `first_line`.
    fn detect_document(text: &[u8], first_line: &[u8]) -> Option<Self> {
        let text = text.trim_ascii_start();
        let is_document = match first_line {
            [b'[', ..] => match text.get(1..)?.trim_ascii_start() {
                [b'{', rest @ ..] => rest.trim_ascii_start().starts_with(b"\""),
                _ => false,
            },
            b"{" => {
                envelope_object::is_batch(text)
                    || envelope_object::is_envelope(text)
                    || Header::from_text(text).level != Level::Unknown
            }
            [b'{', ..] => envelope_object::is_batch(first_line),
            _ => false,
        };
        let delimiter = b",;\t".iter().find(|delimiter| table::is_header(first_line, **delimiter));
        is_document.then_some(Self::Json).or(delimiter.map(|&delimiter| Self::Csv { delimiter }))
    }

    fn parse_rows(
        self,
        text: &[u8],
        preamble_bytes: usize,
        modified_time: Micros,
    ) -> Result<Vec<Row<'_>>, String> {
        let (preamble, text) = strip_bom(text).split_at_checked(preamble_bytes).unwrap_or_default();
        let first_line_number = 1 + memchr::memchr_iter(b'\n', preamble).count() as u64;
        let mut rows = Vec::new();
        read_lines(preamble.trim_ascii(), 1, &mut rows);
        match self {
            Self::Json => read_json(text, first_line_number, &mut rows)?,
            Self::Csv { delimiter } => {
                table::read_rows(text, first_line_number, delimiter, &mut rows)?
            }
            Self::Lines => read_lines(text, first_line_number, &mut rows),
        }
        let times = rows
            .iter()
            .filter_map(|row| row.time.or_else(|| parse_line_time(&row.text, modified_time)));
        // The sort below is stable, so newest-first rows with equal times must be reversed first.
        if is_newest_first(times.take(SAMPLE_LINE_COUNT * 8)) {
            rows.reverse();
        }
        let mut previous_time = None;
        for row in &mut rows {
            previous_time = row.time.or(previous_time);
            row.time = previous_time;
        }
        rows.sort_by_key(|row| row.time);
        Ok(rows)
    }
}

/// Whether decreases between consecutive `times` exceed four times the increases plus one. The
/// margin is needed because any log has occasional decreases.
fn is_newest_first(times: impl Iterator<Item = Micros>) -> bool {
    let times: Vec<_> = times.collect();
    let count_transitions =
        |order| times.windows(2).filter(|pair| pair[1].cmp(&pair[0]) == order).count();
    count_transitions(std::cmp::Ordering::Less)
        > 1 + 4 * count_transitions(std::cmp::Ordering::Greater)
}

/// Appends to `rows` the lines inside `line` if it is an envelope, or else `line` itself.
fn append_rows(line: Line, depth: usize, rows: &mut Vec<Row>) {
    let may_be_envelope =
        depth == 0 || depth < MAX_ENVELOPE_DEPTH && Header::from_text(line.text).can_be_envelope();
    if !(may_be_envelope
        && envelope::extract_lines(line, &mut |inner| append_rows(inner, depth + 1, rows)))
    {
        rows.push(Row::new(line.text.to_vec().into(), line));
    }
}

fn read_lines<'a>(text: &'a [u8], first_line_number: u64, rows: &mut Vec<Row<'a>>) {
    for (text, line_number) in text.split_inclusive(|&byte| byte == b'\n').zip(first_line_number..)
    {
        let text = text.trim_ascii_end();
        rows.push(Row::new(text.into(), Line::from_text(text, line_number)));
    }
}

fn read_json<'a>(
    text: &'a [u8],
    first_line_number: u64,
    rows: &mut Vec<Row<'a>>,
) -> Result<(), String> {
    let mut line_counter = LineCounter::new(text, first_line_number);
    let mut documents = serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>();
    let mut consumed_bytes = 0;
    while let Some(document) = documents.next() {
        let document = match document {
            Ok(document) => document.get(),
            // Complete documents may be followed by a shell prompt or more log lines.
            Err(error) if consumed_bytes > 0 && !error.is_eof() => {
                read_lines(
                    &text[consumed_bytes..],
                    line_counter.advance_to(&text[consumed_bytes..]),
                    rows,
                );
                break;
            }
            Err(error) => {
                return Err(format!("the JSON export is malformed or truncated: {error}"));
            }
        };
        let items = serde_json::from_str::<Vec<&RawValue>>(document).ok();
        for item in
            items.map_or(vec![document], |items| items.into_iter().map(RawValue::get).collect())
        {
            append_rows(
                Line::from_text(item.as_bytes(), line_counter.advance_to(item.as_bytes())),
                0,
                rows,
            );
        }
        consumed_bytes = documents.byte_offset();
    }
    Ok(())
}
