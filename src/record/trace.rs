//! Distinguishes the lines of a Go, Java or Python stack trace from separate records.
//!
//! A trace is *open* for a writer from its first line until a line that does not continue it.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use xxhash_rust::xxh3::xxh3_64;

use super::line::Line;
use super::{Header, Level};
use crate::saved;

/// The maximum number of writers with an open trace. When it is exceeded, the oldest trace is
/// closed.
const MAX_OPEN_TRACE_COUNT: usize = 64;

const UNAMBIGUOUS_PATTERN_INDEX: usize = 0;
static TRACE_PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    let unambiguous_patterns = [
        r"goroutine \d+ .*\]:$",
        r"\s+\S+\.(?:go|s):\d+(?: \+0x.*)?$",
        r"\s+(?:at \S+\(.*\)|\.\.\. \d+ (?:more|common frames omitted))",
        r"Traceback \(most recent call last\):$",
        r"During handling of the above exception|The above exception was the direct cause",
    ];
    // Go function names and exception messages. Such lines may also be the regular output of a
    // program that logs only plain text.
    let ambiguous_patterns = [
        r"(?:created by )?(?:[\w.-]+/[\w./%@-]+|main|runtime|sync|reflect|time)\.[\w(][\w.(*)\[\]-]*(?:\(.*\)| in goroutine \d+)?$",
        // The exception text of Python's OpenAPI clients.
        r"Reason: [A-Za-z ]+$|HTTP response (?:headers|body): ",
        r"panic\(|\[signal SIG",
        r"(?:Caused by: |\s+Suppressed: )?(?:[a-z]\w*\.)+[A-Z][\w$]*(?:Exception|Error|Throwable)(?::|$)",
    ];
    let patterns = [&unambiguous_patterns[..], &ambiguous_patterns]
        .map(|patterns| format!("^(?:{})", patterns.join("|")));
    RegexSetBuilder::new(patterns).unicode(false).build().expect("constant patterns")
});

/// Whether `text` is the last line of a Python traceback, whose module name is optional.
fn is_exception(text: &[u8]) -> bool {
    let name = text.split(|&byte| byte == b':').next().unwrap_or_default();
    !name.contains(&b' ')
        && name.len() > 5
        && (name.ends_with(b"Error") || name.ends_with(b"Exception"))
}

#[derive(Debug, Default)]
pub(super) struct TraceDetector {
    /// Whether the stream has had a record with a level. If true, an ambiguous pattern is
    /// sufficient to open a trace.
    pub(super) has_levels: bool,
    /// For each open trace, the hash of the writer's name and whether every plain line continues
    /// the trace.
    open_traces: Vec<(u64, bool)>,
}

impl TraceDetector {
    /// Updates `has_levels` from `header` and closes the open trace of `line.writer`. Opens a new
    /// trace if `header` has a multi-line declared format.
    #[inline(always)]
    pub(super) fn observe_record(&mut self, line: &Line, header: &Header) {
        self.has_levels |= header.level != Level::Unknown;
        let is_multiline = header.declared.is_some_and(|format| format.is_multiline);
        if is_multiline || !self.open_traces.is_empty() {
            self.set_trace_state(line, is_multiline.then_some(true));
        }
    }

    /// Whether `line`, which has no recognised format, continues the previous record.
    pub(super) fn is_continuation(&mut self, line: &Line) -> bool {
        let text = line.text;
        let accepts_any_line = (!self.open_traces.is_empty())
            .then(|| xxh3_64(line.writer.name))
            .and_then(|writer_hash| {
                self.open_traces
                    .iter()
                    .find(|(open_writer_hash, _)| *open_writer_hash == writer_hash)
                    .map(|(_, accepts_any_line)| *accepts_any_line)
            });
        if accepts_any_line == Some(true) {
            return true;
        }
        let is_in_trace = accepts_any_line.is_some();
        let is_trace = is_in_trace && (matches!(text, [b' ' | b'\t', ..]) || is_exception(text))
            || TRACE_PATTERNS.is_match(text)
                && (is_in_trace
                    || self.has_levels
                    || TRACE_PATTERNS.matches(text).matched(UNAMBIGUOUS_PATTERN_INDEX));
        if is_trace != is_in_trace {
            self.set_trace_state(line, is_trace.then_some(false));
        }
        is_trace
    }

    fn set_trace_state(&mut self, line: &Line, accepts_any_line: Option<bool>) {
        let writer_hash = xxh3_64(line.writer.name);
        self.open_traces.retain(|(open_writer_hash, _)| *open_writer_hash != writer_hash);
        self.open_traces
            .extend(accepts_any_line.map(|accepts_any_line| (writer_hash, accepts_any_line)));
        self.open_traces.drain(..self.open_traces.len().saturating_sub(MAX_OPEN_TRACE_COUNT));
    }

    pub(super) fn save(&self) -> saved::StackTraceState {
        saved::StackTraceState {
            has_levels: self.has_levels,
            open_traces: self.open_traces.clone(),
        }
    }

    pub(super) fn restore(saved: saved::StackTraceState) -> Self {
        Self { has_levels: saved.has_levels, open_traces: saved.open_traces }
    }
}
