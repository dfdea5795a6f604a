//! Splits blocks into lines, strips wrappers, prefixes and envelopes, and joins multi-line records.
//!
//! A *fragment* is a part of a long line that the container runtime split. Incomplete records are
//! buffered between blocks and are part of the saved state.

use std::sync::LazyLock;

use memchr::{memchr, memchr_iter, memchr2};

use super::envelope::MAX_ENVELOPE_DEPTH;
use super::escape::{ESC, strip_colours_into};
use super::line::{Line, PartialRecord, Writer, strip_bom};
use super::multiline::{OpenRecords, starts_multiline_value};
use super::prefix::{self, PrefixParser};
use super::trace::TraceDetector;
use super::wrapper::{self, RuntimeLine};
use super::{
    Clock, DeclaredFormats, Format, Header, Level, RawRecord, TimestampDefaults, envelope,
};
use crate::limits::{Limit, LimitHits, Limits};
use crate::saved;
use crate::time::{Arrival, Micros};

/// Assembles the records of one stream, and buffers those that are incomplete.
#[derive(Debug, Default)]
pub struct Assembler {
    /// The joined runtime fragments of stdout (index 0) and stderr (index 1).
    fragments: [Option<PartialRecord>; 2],
    open_records: OpenRecords,
    prefixes: PrefixParser,
    traces: TraceDetector,
    /// Whether the stream is a single container's log. If true, prefix learning is disabled.
    pub has_single_writer: bool,
    /// Lines read from the current file.
    pub line_count: u64,
}

/// The record callback, with the formats and limits that apply.
pub(super) struct Output<'o> {
    pub(super) formats: &'o DeclaredFormats,
    pub(super) limits: &'o Limits,
    pub(super) limit_hits: &'o mut LimitHits,
    pub(super) emit: &'o mut dyn FnMut(&RawRecord),
}

impl Output<'_> {
    fn emit_record(&mut self, record: Option<PartialRecord>) {
        let Some(record) = record else { return };
        match record
            .as_line()
            .and_then(|line| Some(line.build_raw_record(Header::detect(line.text)?)))
        {
            Some(raw_record) => (self.emit)(&raw_record),
            None => self.limit_hits.add_hits(Limit::RecordBytes, 1),
        }
    }
}

impl Assembler {
    /// Processes the complete lines in `block`. The last newline is optional.
    pub fn push_block(
        &mut self,
        mut block: &[u8],
        formats: &DeclaredFormats,
        limits: &Limits,
        limit_hits: &mut LimitHits,
        mut emit: impl FnMut(&RawRecord),
    ) {
        let mut unescaped = Vec::new();
        // Few blocks contain CR or ESC, so one search per block avoids a search per line.
        let is_plain = memchr2(b'\r', ESC, block).is_none();
        while !block.is_empty() {
            let (end, may_have_escapes) =
                if is_plain { find_line_end(block) } else { (find_terminal_line_end(block), true) };
            let text = trim_line(&block[..end]);
            block = block.get(end + 1..).unwrap_or_default();
            self.line_count += 1;
            if text.len() > limits.line_bytes {
                limit_hits.add_hits(Limit::LineBytes, 1);
                continue;
            }
            let runtime_line =
                wrapper::parse_cri(text).or_else(|| wrapper::parse_docker(text, &mut unescaped));
            let RuntimeLine { timestamp, is_stderr, is_partial, text } =
                runtime_line.unwrap_or(RuntimeLine {
                    timestamp: &[],
                    is_stderr: false,
                    is_partial: false,
                    text,
                });
            let mut line = Line {
                text,
                timestamp,
                writer: Writer::default(),
                is_stderr,
                line_number: self.line_count,
                may_have_escapes,
            };
            if is_partial
                || runtime_line.is_some() && self.fragments[usize::from(is_stderr)].is_some()
            {
                self.push_fragment(
                    line,
                    is_partial,
                    0,
                    &mut Output { formats, limits, limit_hits, emit: &mut emit },
                );
                continue;
            }
            self.prefixes.strip_known_prefix(&mut line);
            let is_coloured = may_have_escapes && memchr(ESC, text).is_some();
            if is_coloured || !self.open_records.is_empty() {
                self.push_line(
                    line,
                    0,
                    &mut Output { formats, limits, limit_hits, emit: &mut emit },
                );
                continue;
            }
            let header = detect_header(&mut line);
            if let Some(header) = header
                .filter(|header| header.level != Level::Unknown && !starts_multiline_value(header))
            {
                // Fast path: the line is one complete record.
                self.traces.observe_record(&line, &header);
                emit(&line.build_raw_record(header));
            } else if line.text.is_ascii() {
                self.push_normalized_line(
                    line,
                    header,
                    0,
                    &mut Output { formats, limits, limit_hits, emit: &mut emit },
                );
            } else {
                self.push_line(
                    line,
                    0,
                    &mut Output { formats, limits, limit_hits, emit: &mut emit },
                );
            }
        }
    }

    /// Processes `payload`, the text extracted from an envelope or export, which may be several
    /// lines with runtime wrappers. `depth` is the number of enclosing envelopes.
    pub(super) fn push_payload(&mut self, payload: Line, depth: usize, output: &mut Output) {
        let is_object =
            payload.text.starts_with(b"{") && payload.text.trim_ascii_end().ends_with(b"}");
        let mut unescaped = Vec::new();
        let text = payload.text.trim_ascii_end();
        let mut start = 0;
        let ends = memchr_iter(b'\n', if is_object { &[] } else { text });
        for end in ends.chain([text.len()]) {
            let line = Line { text: trim_line(&text[start..end]), ..payload };
            start = end + 1;
            match wrapper::parse_cri(line.text)
                .or_else(|| wrapper::parse_docker(line.text, &mut unescaped))
            {
                Some(RuntimeLine { timestamp, is_stderr, is_partial, text }) => self.push_fragment(
                    Line { text, timestamp, is_stderr, ..line },
                    is_partial,
                    depth,
                    output,
                ),
                None => self.push_line(line, depth, output),
            }
        }
    }

    pub fn save(&self) -> saved::Assembler {
        saved::Assembler {
            fragments: self.fragments.iter().flatten().map(PartialRecord::save).collect(),
            open_records: self.open_records.0.iter().map(PartialRecord::save).collect(),
            prefixes: self.prefixes.save(),
            stack_traces: self.traces.save(),
        }
    }

    pub fn restore(saved: saved::Assembler) -> Self {
        let open_records =
            OpenRecords(saved.open_records.into_iter().map(PartialRecord::restore).collect());
        let mut assembler = Self {
            open_records,
            prefixes: PrefixParser::restore(&saved.prefixes),
            traces: TraceDetector::restore(saved.stack_traces),
            ..Self::default()
        };
        for fragment in saved.fragments.into_iter().map(PartialRecord::restore) {
            let stream_index = usize::from(fragment.is_stderr);
            assembler.fragments[stream_index] = Some(fragment);
        }
        assembler
    }

    /// Whether an incomplete record is buffered.
    pub fn has_partial_record(&self) -> bool {
        !self.open_records.is_empty() || self.fragments.iter().any(Option::is_some)
    }

    /// Emits all incomplete records at the end of the stream.
    pub fn finish(
        &mut self,
        formats: &DeclaredFormats,
        limits: &Limits,
        limit_hits: &mut LimitHits,
        emit: &mut dyn FnMut(&RawRecord),
    ) {
        let output = &mut Output { formats, limits, limit_hits, emit };
        for stream_index in 0..self.fragments.len() {
            self.flush_fragments(stream_index, 0, output);
        }
        for record in self.open_records.take_all() {
            output.emit_record(Some(record));
        }
    }

    #[inline(never)]
    fn push_fragment(
        &mut self,
        fragment: Line,
        continues: bool,
        depth: usize,
        output: &mut Output,
    ) {
        let stream_index = usize::from(fragment.is_stderr);
        let joined = self.fragments[stream_index]
            .get_or_insert_with(|| PartialRecord::from_first_line(&fragment));
        joined.text.extend_from_slice(fragment.text);
        joined.apply_size_limit(output.limits);
        if !continues {
            self.flush_fragments(stream_index, depth, output);
        }
    }

    fn flush_fragments(&mut self, stream_index: usize, depth: usize, output: &mut Output) {
        let Some(joined) = self.fragments[stream_index].take() else { return };
        match joined.as_line() {
            Some(line) => self.push_line(line, depth, output),
            None => output.limit_hits.add_hits(Limit::RecordBytes, 1),
        }
    }

    /// Slow path for a line that may have colour codes or prefixes, be an envelope, or continue a
    /// record. `depth` is the number of enclosing envelopes.
    #[inline(never)]
    fn push_line(&mut self, line: Line, depth: usize, output: &mut Output) {
        let mut uncoloured = Vec::new();
        let mut text = line.text;
        if line.may_have_escapes && memchr(ESC, text).is_some() {
            strip_colours_into(text, &mut uncoloured);
            text = &uncoloured;
        }
        let normalized = normalize_spaces(text);
        let line = Line { text: strip_bom(normalized.as_deref().unwrap_or(text)), ..line };
        self.push_normalized_line(line, Header::detect(line.text.trim_ascii_end()), depth, output);
    }

    /// Processes `line` after colour codes and no-break spaces have been handled. `header` is the
    /// header detected in `line`, if any.
    #[inline(never)]
    fn push_normalized_line(
        &mut self,
        line: Line,
        header: Option<Header>,
        depth: usize,
        output: &mut Output,
    ) {
        let mut line = Line { text: line.text.trim_ascii_end(), ..line };
        let is_continuation = |line: &Line| self.open_records.is_continuation(line);
        let header = self.prefixes.strip_prefixes(
            &mut line,
            header,
            output.formats,
            !self.has_single_writer,
            is_continuation,
        );
        if header.is_none() && self.open_records.is_continuation(&line) {
            return output.emit_record(self.open_records.append_line(&line, output.limits));
        }
        if depth < MAX_ENVELOPE_DEPTH
            && header.is_some_and(|header| header.can_be_envelope())
            && envelope::extract_lines(line, &mut |inner| {
                self.push_payload(inner, depth + 1, output)
            })
        {
            return;
        }
        output.emit_record(self.open_records.take_record(&line));
        let mut timestamp_buffer = Vec::new();
        let header = match header {
            Some(mut header) => {
                self.traces.observe_record(&line, &header);
                if let Some(format) = header.declared {
                    header.timestamp =
                        format.normalize_timestamp(header.timestamp, &mut timestamp_buffer);
                }
                header
            }
            None if line.text.is_empty() => return,
            None if self.traces.is_continuation(&line) => {
                Header { format: Format::Trace, ..Header::from_plain_text(line.text) }
            }
            None => Header::from_plain_text(line.text),
        };
        if starts_multiline_value(&header) {
            output.emit_record(self.open_records.open_record(&line));
        } else {
            (output.emit)(&line.build_raw_record(header));
        }
    }
}

/// Returns the end offset of the first line in `block`, and whether that line contains a backslash.
#[inline(always)]
fn find_line_end(block: &[u8]) -> (usize, bool) {
    let end = memchr2(b'\n', b'\\', block).unwrap_or(block.len());
    match block.get(end) {
        Some(b'\\') => (end + memchr(b'\n', &block[end..]).unwrap_or(block.len() - end), true),
        _ => (end, false),
    }
}

/// Returns the end offset of the first line, accepting CR as a terminator. Inside a CRI line, a CR
/// is part of the payload.
fn find_terminal_line_end(block: &[u8]) -> usize {
    let is_wrapped = wrapper::parse_cri(block).is_some();
    let mut ends = memchr::memchr2_iter(b'\n', b'\r', block);
    let is_end = |&offset: &usize| match &block[offset..] {
        [b'\r', b'\r' | b'\n', ..] => false,
        [b'\r', rest @ ..] => !is_wrapped || wrapper::parse_cri(rest).is_some(),
        _ => true,
    };
    ends.find(is_end).unwrap_or(block.len())
}

/// Detects a header at the start of `line`. If there is none and `line.writer` has a name, strips a
/// log viewer's timestamp from `line` and retries.
#[inline(always)]
fn detect_header<'a>(line: &mut Line<'a>) -> Option<Header<'a>> {
    let header = Header::detect(line.text.trim_ascii_end());
    if header.is_some() || line.writer.name.is_empty() {
        return header;
    }
    prefix::parse_timestamp_prefix(line.text, true)?.apply_to_line(line);
    Header::detect(line.text.trim_ascii_end())
}

/// Trims trailing carriage returns, leading byte order marks and leading NULs from `line`. The NULs
/// come from the sparse region of a truncated file.
#[inline]
fn trim_line(mut line: &[u8]) -> &[u8] {
    while let [0, rest @ ..] | [0xef, 0xbb, 0xbf, rest @ ..] | [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}

/// Returns a copy of `line` with no-break spaces (from web pages) replaced by ASCII spaces. Returns
/// `None` if `line` has no 0xA0 byte, already has a detectable level, or is not UTF-8.
fn normalize_spaces(line: &[u8]) -> Option<Vec<u8>> {
    memchr(0xa0, line)?;
    if Header::detect(line).is_some_and(|header| header.level != Level::Unknown) {
        return None;
    }
    Some(str::from_utf8(line).ok()?.replace('\u{a0}', " ").into_bytes())
}

/// Parses the time of `line`. The file's modification time, `modified`, supplies a missing year.
pub fn parse_line_time(line: &[u8], modified: Micros) -> Option<Micros> {
    let defaults = TimestampDefaults::default();
    let arrival = Arrival::Before(modified);
    let mut time = None;
    let mut observe_record = |raw_record: &RawRecord| {
        let mut clock = Clock::default();
        clock.observe_record(raw_record, &defaults, arrival);
        time = time.or(clock.get_record_time(raw_record, &defaults, arrival));
    };
    let mut assembler = Assembler::default();
    let limits = Limits::default();
    let limit_hits = &mut LimitHits::default();
    static NO_FORMATS: LazyLock<DeclaredFormats> = LazyLock::new(DeclaredFormats::default);
    assembler.push_block(line, &NO_FORMATS, &limits, limit_hits, &mut observe_record);
    assembler.finish(&NO_FORMATS, &limits, limit_hits, &mut observe_record);
    time.map(|record_time| record_time.time)
}
