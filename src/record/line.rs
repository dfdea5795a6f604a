//! The stages of a line before parsing: unwrapped ([`Line`]), buffered until complete
//! ([`PartialRecord`]), and with a detected header ([`RawRecord`]).

use super::{Header, Level};
use crate::limits::Limits;
use crate::saved;

/// The writer of a line, as identified by a prefix or an envelope.
#[derive(Clone, Copy, Debug, Default)]
pub struct Writer<'a> {
    /// Space- or slash-separated names. Empty if the writer is unidentified.
    pub name: &'a [u8],
    /// `name` consists of an optional namespace, a pod and a container.
    pub is_pod: bool,
    /// The process ID, or empty if unknown.
    pub process_id: &'a [u8],
}

/// One line of program output, with the metadata from its wrapper and prefixes.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) text: &'a [u8],
    pub(super) timestamp: &'a [u8],
    pub(super) writer: Writer<'a>,
    pub(super) is_stderr: bool,
    pub(super) line_number: u64,
    pub(super) may_have_escapes: bool,
}

impl<'a> Line<'a> {
    /// Creates a line without wrapper or prefix metadata.
    pub(super) fn from_text(text: &'a [u8], line_number: u64) -> Self {
        Self {
            text,
            timestamp: &[],
            writer: Writer::default(),
            is_stderr: false,
            line_number,
            may_have_escapes: true,
        }
    }

    #[inline(always)]
    pub(super) fn build_raw_record(&self, header: Header<'a>) -> RawRecord<'a> {
        let Self { timestamp, writer, may_have_escapes, line_number, .. } = *self;
        RawRecord {
            header,
            wrapper_timestamp: timestamp,
            writer,
            may_have_escapes,
            is_derived: false,
            line_number,
        }
    }
}

/// One whole record, not yet parsed.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    pub header: Header<'a>,
    pub(super) wrapper_timestamp: &'a [u8],
    pub writer: Writer<'a>,
    /// False if the text is known to contain no backslash.
    pub may_have_escapes: bool,
    /// The record was generated from another record, and does not occur in the log.
    pub is_derived: bool,
    /// The 1-based number of the record's first line.
    pub line_number: u64,
}

impl<'a> RawRecord<'a> {
    /// Creates a record from `text`, which has no wrapper or prefix.
    #[inline]
    pub fn from_text(text: &'a [u8], line_number: u64) -> Self {
        Self::with_header(Header::from_text(text), line_number)
    }

    /// Creates a record derived from the record at `line_number`.
    pub fn from_derived_text(text: &'a [u8], line_number: u64) -> Self {
        Self { is_derived: true, ..Self::from_text(text, line_number) }
    }

    #[inline]
    pub fn with_header(header: Header<'a>, line_number: u64) -> Self {
        Line::from_text(header.text, line_number).build_raw_record(header)
    }

    /// Whether the header's timestamp has no fractional seconds.
    pub fn has_whole_second(&self) -> bool {
        super::timestamp::ParsedTimestamp::parse(self.header.timestamp)
            .is_some_and(|timestamp| timestamp.is_whole_second)
    }

    /// Creates an empty record with the given `level`.
    pub fn from_level(level: Level) -> Self {
        let header = Header { level, ..Header::from_plain_text(&[]) };
        Self { may_have_escapes: false, ..Self::with_header(header, 0) }
    }
}

/// A buffered, incomplete line or record.
#[derive(Clone, Debug)]
pub(super) struct PartialRecord {
    pub(super) text: Vec<u8>,
    timestamp: Vec<u8>,
    writer: Vec<u8>,
    process_id: Vec<u8>,
    is_pod: bool,
    pub(super) is_stderr: bool,
    line_number: u64,
    /// Whether the record exceeded `Limits::record_bytes`, in which case `text` is discarded.
    is_too_long: bool,
}

impl PartialRecord {
    /// Creates an empty record with the metadata of `line`.
    pub(super) fn from_first_line(line: &Line) -> Self {
        let Line {
            timestamp,
            writer: Writer { name, is_pod, process_id },
            is_stderr,
            line_number,
            ..
        } = *line;
        let [timestamp, writer, process_id] = [timestamp, name, process_id].map(<[u8]>::to_vec);
        Self {
            text: Vec::new(),
            timestamp,
            writer,
            process_id,
            is_pod,
            is_stderr,
            line_number,
            is_too_long: false,
        }
    }

    pub(super) fn has_same_writer(&self, line: &Line) -> bool {
        self.is_stderr == line.is_stderr && self.writer == line.writer.name
    }

    pub(super) fn apply_size_limit(&mut self, limits: &Limits) {
        if self.is_too_long || self.text.len() > limits.record_bytes {
            self.text = Vec::new();
            self.is_too_long = true;
        }
    }

    /// Borrows the record as a `Line`. Returns `None` if it exceeded `Limits::record_bytes`.
    pub(super) fn as_line(&self) -> Option<Line<'_>> {
        let Self { ref text, ref timestamp, is_stderr, line_number, .. } = *self;
        let writer =
            Writer { name: &self.writer, is_pod: self.is_pod, process_id: &self.process_id };
        (!self.is_too_long).then_some(Line {
            text,
            timestamp,
            writer,
            is_stderr,
            line_number,
            may_have_escapes: true,
        })
    }

    pub(super) fn save(&self) -> saved::PartialRecord {
        let Self {
            text,
            timestamp,
            writer,
            process_id,
            is_pod,
            is_stderr,
            line_number,
            is_too_long,
        } = self.clone();
        let [text, timestamp, writer, process_id] =
            [text, timestamp, writer, process_id].map(saved::Bytes);
        saved::PartialRecord {
            text,
            timestamp,
            writer,
            process: process_id,
            is_pod,
            is_stderr,
            line_number,
            is_too_long,
        }
    }

    pub(super) fn restore(saved: saved::PartialRecord) -> Self {
        let saved::PartialRecord {
            text,
            timestamp,
            writer,
            process: process_id,
            is_pod,
            is_stderr,
            line_number,
            is_too_long,
        } = saved;
        let [text, timestamp, writer, process_id] =
            [text, timestamp, writer, process_id].map(|bytes| bytes.0);
        Self { text, timestamp, writer, process_id, is_pod, is_stderr, line_number, is_too_long }
    }
}

/// The timestamp and writer parsed from a prefix, and the remaining text.
#[derive(Default)]
pub(super) struct ParsedPrefix<'a> {
    pub(super) timestamp: &'a [u8],
    pub(super) writer: Writer<'a>,
    pub(super) rest: &'a [u8],
}

impl<'a> ParsedPrefix<'a> {
    #[inline(always)]
    pub(super) fn apply_to_line(self, line: &mut Line<'a>) {
        line.text = self.rest;
        if line.timestamp.is_empty() {
            line.timestamp = self.timestamp;
        }
        // Only the first prefix names the writer; a later prefix is part of the writer's output.
        if line.writer.name.is_empty() {
            line.writer = self.writer;
        }
    }
}

pub(super) fn strip_bom(text: &[u8]) -> &[u8] {
    text.trim_prefix(b"\xef\xbb\xbf")
}
