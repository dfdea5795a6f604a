//! Joins a klog record that has multi-line values into one line with quoted values.
//! A record is *open* until its last value is terminated. Each writer has at most one open record.
//!
//! ```text
//! I0412 09:15:02.123456 1 main.go:10] "failed" err=<
//!     first line
//!     second line
//!  > next="value"
//! ```

use super::escape::escape_into;
use super::line::{Line, PartialRecord};
use super::{Format, Header};
use crate::limits::Limits;

/// The maximum number of open records. When it is exceeded, the oldest record is closed.
const MAX_OPEN_RECORD_COUNT: usize = 64;

/// The records with an unterminated multi-line value, oldest first.
#[derive(Clone, Debug, Default)]
pub(super) struct OpenRecords(pub(super) Vec<PartialRecord>);

impl OpenRecords {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn take_all(&mut self) -> Vec<PartialRecord> {
        std::mem::take(&mut self.0)
    }

    /// Opens a record that starts with `line`. Removes and returns the oldest record if the count
    /// then exceeds `MAX_OPEN_RECORD_COUNT`.
    pub(super) fn open_record(&mut self, line: &Line) -> Option<PartialRecord> {
        let mut record = PartialRecord::from_first_line(line);
        append_pairs(line.text, &mut record.text);
        self.0.push(record);
        (self.0.len() > MAX_OPEN_RECORD_COUNT).then(|| self.0.remove(0))
    }

    /// Whether `line` has the syntax of a continuation, and its writer has an open record.
    pub(super) fn is_continuation(&self, line: &Line) -> bool {
        matches!(line.text, [] | [b'\t' | b' ' | b'>', ..])
            && self.0.iter().any(|record| record.has_same_writer(line))
    }

    /// Removes and returns the open record of the writer of `line`.
    pub(super) fn take_record(&mut self, line: &Line) -> Option<PartialRecord> {
        self.0.extract_if(.., |record| record.has_same_writer(line)).next()
    }

    /// Appends a continuation `line`, and returns the record if it is now complete.
    pub(super) fn append_line(&mut self, line: &Line, limits: &Limits) -> Option<PartialRecord> {
        let record = self.0.iter_mut().find(|record| record.has_same_writer(line))?;
        let text = &mut record.text;
        let stays_open = match line.text {
            [b' ', b'>', pairs @ ..] | [b'>', pairs @ ..] => {
                text.truncate(text.trim_suffix(b"\\n").len());
                text.push(b'"');
                append_pairs(pairs, text)
            }
            indented => {
                escape_into(
                    indented.strip_prefix(b"\t").unwrap_or(indented.trim_ascii_start()),
                    text,
                );
                text.extend_from_slice(b"\\n");
                true
            }
        };
        record.apply_size_limit(limits);
        if stays_open { None } else { self.take_record(line) }
    }
}

#[inline]
pub(super) fn starts_multiline_value(header: &Header) -> bool {
    header.body.ends_with(b"=<")
        && header.format == Format::Klog
        && memchr::memmem::find(header.body, b"] \"").is_some()
}

/// Appends `pairs` to `text`, and returns whether the last pair opens a multi-line value.
fn append_pairs(pairs: &[u8], text: &mut Vec<u8>) -> bool {
    let before_marker = pairs.strip_suffix(b"=<");
    text.extend_from_slice(before_marker.unwrap_or(pairs));
    if before_marker.is_some() {
        text.extend_from_slice(b"=\"");
    }
    before_marker.is_some()
}
