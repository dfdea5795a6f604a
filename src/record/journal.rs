//! Parses the `journalctl` and syslog line prefix: a timestamp, an optional host, and `unit[812]:`.

use memchr::memchr;

use super::line::{ParsedPrefix, Writer};
use super::pairs::{split_first_word, trim_leading_space};
use super::timestamp::{split_epoch, split_iso, split_syslog};

const WEEKDAYS: [&[u8]; 7] = [b"Mon ", b"Tue ", b"Wed ", b"Thu ", b"Fri ", b"Sat ", b"Sun "];

pub(super) fn parse_prefix(line: &[u8]) -> Option<ParsedPrefix<'_>> {
    let journal_timestamp = split_syslog(line).or_else(|| split_full_timestamp(line));
    let (timestamp, rest) = journal_timestamp
        .or_else(|| split_iso(line))
        .or_else(|| split_epoch(line))
        .or_else(|| split_monotonic(line))?;
    let (writer, rest) = parse_writer(trim_leading_space(rest))?;
    // After a timestamp in a format other than syslog or `short-full`, `word word:` may be the
    // start of a message, so a PID is required.
    (journal_timestamp.is_some() || !writer.process_id.is_empty()).then_some(ParsedPrefix {
        timestamp,
        writer,
        rest,
    })
}

/// Splits after `Sat 2025-04-12 09:15:02 CEST`.
fn split_full_timestamp(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = WEEKDAYS.iter().find_map(|day| line.strip_prefix(*day))?;
    let (timestamp, rest) = split_iso(text)?;
    Some(text.split_at(timestamp.len() + 1 + split_first_word(rest.strip_prefix(b" ")?).0.len()))
}

/// Splits after the uptime `[ 1234.567890]`. The returned timestamp is empty.
fn split_monotonic(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let content = line.strip_prefix(b"[")?;
    let length =
        content.iter().position(|byte| !byte.is_ascii_digit() && !b" .<>*".contains(byte))?;
    let rest = content[length..].strip_prefix(b"]")?;
    content[..length].contains(&b'.').then_some((&[], rest))
}

/// Splits `host unit[812]: rest`, in which the host and the PID are optional.
fn parse_writer(text: &[u8]) -> Option<(Writer<'_>, &[u8])> {
    let (leading_word, remaining) = split_first_word(text);
    let is_host = !leading_word.is_empty()
        && leading_word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(byte));
    let (unit, rest) = if is_host {
        split_first_word(trim_leading_space(remaining))
    } else {
        (leading_word, remaining)
    };
    let start = text.len() - rest.len() - unit.len();
    let unit = unit.strip_suffix(b":").filter(|unit| (1..=128).contains(&unit.len()))?;
    let (unit, process_id) = match memchr(b'[', unit) {
        Some(bracket_index) => (
            &unit[..bracket_index],
            unit[bracket_index + 1..]
                .strip_suffix(b"]")
                .filter(|id| id.iter().all(u8::is_ascii_digit))?,
        ),
        None => (unit, &[][..]),
    };
    let name =
        Some(&text[..start + unit.len()]).filter(|name| !unit.is_empty() && name.len() <= 384)?;
    Some((Writer { name, is_pod: false, process_id }, trim_leading_space(rest)))
}
