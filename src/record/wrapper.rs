//! Parses the CRI and Docker `json-file` framing that container runtimes add to a line.

use super::escape::decode_until;
use super::json::Members;
use super::pairs::split_first_word;
use super::timestamp::split_iso;

/// A line, or a fragment of one, as a container runtime stores it.
#[derive(Clone, Copy)]
pub(super) struct RuntimeLine<'a> {
    pub(super) timestamp: &'a [u8],
    pub(super) is_stderr: bool,
    pub(super) is_partial: bool,
    pub(super) text: &'a [u8],
}

/// Parses a CRI line: `2025-04-12T09:15:02.123456789Z stderr F text`.
#[inline(always)]
pub(super) fn parse_cri(line: &[u8]) -> Option<RuntimeLine<'_>> {
    let (timestamp, rest) = split_iso(line)?;
    let (is_stderr, rest) = match rest.split_first_chunk()? {
        (b" stdout ", rest) => (false, rest),
        (b" stderr ", rest) => (true, rest),
        _ => return None,
    };
    let (tag, text) = match rest {
        [tag @ (b'P' | b'F')] => (tag, &[][..]),
        [tag @ (b'P' | b'F'), b' ', text @ ..] => (tag, text),
        [tag @ (b'P' | b'F'), b':', ..] => {
            (tag, split_first_word(rest).1.get(1..).unwrap_or_default())
        }
        _ => return None,
    };
    Some(RuntimeLine { timestamp, is_stderr, is_partial: *tag == b'P', text })
}

/// Parses a Docker `json-file` line: `{"log":"text\n","stream":"stderr","time":"…"}`. The `log`
/// value is unescaped into `buffer`.
#[inline(always)]
pub(super) fn parse_docker<'a>(line: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<RuntimeLine<'a>> {
    let log = line.strip_prefix(b"{\"log\":")?.trim_ascii_start().strip_prefix(b"\"")?;
    buffer.clear();
    let rest = decode_until(log, b'"', buffer);
    let mut is_stderr = None;
    let mut timestamp = &[][..];
    for member in Members::from_remaining(rest) {
        match member.key.raw {
            // A log shipper added this key, so the object is an envelope.
            b"kubernetes" => return None,
            b"stream" => is_stderr = Some(member.value.raw == b"stderr"),
            b"time" => timestamp = member.value.raw,
            _ => {}
        }
    }
    let complete_line = buffer.strip_suffix(b"\n");
    Some(RuntimeLine {
        timestamp,
        is_stderr: is_stderr?,
        is_partial: complete_line.is_none(),
        text: complete_line.unwrap_or(buffer),
    })
}
