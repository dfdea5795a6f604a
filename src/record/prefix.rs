//! Strips the prefixes that log viewers and pasted text put before a record, and extracts the
//! writer.
//!
//! Fixed-format prefixes (kubectl, the journal, timestamps) are recognised by syntax. A free-form
//! prefix is learned when it precedes a record, and is then also stripped from plain text.

use std::ops::Range;

use indexmap::IndexMap;
use memchr::{memchr, memchr_iter};

use super::line::{Line, ParsedPrefix, Writer};
use super::pairs::split_first_word;
use super::pairs::trim_leading_space;
use super::scan::{find_delimiter, iter_delimiters};
use super::timestamp::{split_iso, split_short};
use super::{DeclaredFormats, Format, Header, Level, journal};
use crate::saved::Bytes;

/// The maximum length of a free-form prefix. A record that starts beyond this offset is treated as
/// quoted text inside the line.
const MAX_PREFIX_BYTES: usize = 256;
/// The maximum number of prefixes stripped from a line. Further prefixes remain in the line's text.
const MAX_PREFIXES_PER_LINE: usize = 4;
/// The learned prefixes are cleared when their count reaches this limit.
const MAX_LEARNED_PREFIX_COUNT: usize = 8192;

/// The structure of a free-form prefix.
#[derive(Clone, Debug)]
struct PrefixLayout {
    name_range: Range<usize>,
    /// The prefix is exactly `[NAMESPACE] POD CONTAINER`, which is stern's format.
    is_pod: bool,
    space_count: usize,
}

/// Strips prefixes from lines. Stores each free-form prefix that has preceded a record, in order to
/// strip that prefix from plain text too.
#[derive(Debug, Default)]
pub(super) struct PrefixParser {
    learned_prefixes: IndexMap<Box<[u8]>, PrefixLayout, foldhash::fast::RandomState>,
    /// The space count of the latest prefix, or 0 if there is no prefix or it names no writer.
    space_count: usize,
    latest_index: usize,
}

impl PrefixParser {
    /// Fast path: strips a kubectl prefix, or a learned prefix that names a writer.
    #[inline(always)]
    pub(super) fn strip_known_prefix(&self, line: &mut Line) {
        if self.space_count > 0 {
            let mut end = 0;
            for _ in 0..self.space_count {
                end += find_delimiter(line.text.get(end..).unwrap_or_default(), *b" ") + 1;
            }
            if let Some(layout) =
                line.text.get(..end).and_then(|prefix| self.learned_prefixes.get(prefix))
                && !layout.name_range.is_empty()
            {
                layout.split_line(line.text, end).apply_to_line(line);
            }
        } else if let Some(parsed_prefix) = parse_kubectl_prefix(line.text) {
            parsed_prefix.apply_to_line(line);
        }
    }

    /// Strips prefixes until a header is detected or `is_continuation` accepts the line. `header`
    /// is the header of the unstripped `line`.
    pub(super) fn strip_prefixes<'a>(
        &mut self,
        line: &mut Line<'a>,
        mut header: Option<Header<'a>>,
        formats: &'a DeclaredFormats,
        is_learning_enabled: bool,
        is_continuation: impl Fn(&Line) -> bool,
    ) -> Option<Header<'a>> {
        for prefix_count in 0.. {
            let lacks_level = header.is_none_or(|header| header.level == Level::Unknown);
            if let Some(header) =
                lacks_level.then(|| formats.detect_header(line.text)).flatten().or(header)
            {
                return Some(header);
            }
            let has_writer_name = !line.writer.name.is_empty();
            let learned_prefix =
                if has_writer_name { None } else { self.find_learned_prefix(line.text) };
            // A learned `>` prefix of a quoted log does not terminate a multi-line value.
            if prefix_count == MAX_PREFIXES_PER_LINE
                || (prefix_count > 0 || learned_prefix.is_none()) && is_continuation(line)
            {
                break;
            }
            let parse_fixed_prefix = || {
                parse_kubectl_prefix(line.text)
                    .or_else(|| journal::parse_prefix(line.text))
                    .or_else(|| parse_timestamp_prefix(line.text, has_writer_name))
            };
            learned_prefix
                .or_else(parse_fixed_prefix)
                .or_else(|| self.infer_prefix(line.text, is_learning_enabled && !has_writer_name))?
                .apply_to_line(line);
            header = Header::detect(line.text);
        }
        None
    }

    fn find_learned_prefix<'a>(&self, line: &'a [u8]) -> Option<ParsedPrefix<'a>> {
        let (latest_prefix, layout) = self.learned_prefixes.get_index(self.latest_index)?;
        if line.starts_with(latest_prefix) {
            return Some(layout.split_line(line, latest_prefix.len()));
        }
        let ends =
            memchr_iter(b' ', &line[..line.len().min(MAX_PREFIX_BYTES)]).map(|space| space + 1);
        let longest_match = ends
            .take(layout.space_count + 2)
            .filter_map(|end| Some(self.learned_prefixes.get(&line[..end])?.split_line(line, end)))
            .last();
        // Trailing whitespace is trimmed, so a line that consists only of a prefix lacks the
        // prefix's final space.
        longest_match.or_else(|| {
            let padded_line =
                line.get(..MAX_PREFIX_BYTES).is_none().then(|| [line, b" "].concat())?;
            Some(self.learned_prefixes.get(&*padded_line)?.split_line(line, line.len()))
        })
    }

    /// Detects a new prefix: the text before a record, or else a prefix in stern's format.
    fn infer_prefix<'a>(
        &mut self,
        line: &'a [u8],
        is_learning_enabled: bool,
    ) -> Option<ParsedPrefix<'a>> {
        let record_prefix = find_prefix_before_record(line)
            .map(|prefix| find_pod_before_timestamp(prefix).unwrap_or(prefix));
        let prefix = record_prefix.or_else(|| {
            is_learning_enabled.then(|| {
                find_pod_before_timestamp(line).or_else(|| self.find_new_pod_prefix(line))
            })?
        })?;
        let layout = PrefixLayout::from_prefix(prefix);
        let parsed_prefix = layout.split_line(line, prefix.len());
        let is_fixed = !layout.name_range.is_empty() && !prefix.contains(&b':');
        if is_learning_enabled && is_fixed || matches!(prefix.trim_ascii(), b">" | b"|") {
            self.insert_prefix(prefix);
        }
        Some(parsed_prefix)
    }

    /// In stern output, finds the prefix of a pod that has not yet written a record.
    fn find_new_pod_prefix<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let (latest_prefix, layout) = self
            .learned_prefixes
            .get_index(self.latest_index)
            .filter(|(_, layout)| layout.is_pod)?;
        let prefix = &line[..=memchr_iter(b' ', line).nth(layout.space_count - 1)?];
        let get_container = |prefix| split_words(prefix).next_back();
        let is_similar =
            get_container(prefix) == get_container(latest_prefix) || has_pod_name(prefix);
        (is_similar && prefix.len() <= MAX_PREFIX_BYTES && PrefixLayout::from_prefix(prefix).is_pod)
            .then_some(prefix)
    }

    fn insert_prefix(&mut self, prefix: &[u8]) {
        if self.learned_prefixes.len() == MAX_LEARNED_PREFIX_COUNT {
            self.learned_prefixes.clear();
        }
        let layout = PrefixLayout::from_prefix(prefix);
        self.space_count = if layout.name_range.is_empty() { 0 } else { layout.space_count };
        self.latest_index = self.learned_prefixes.insert_full(prefix.into(), layout).0;
    }

    pub(super) fn save(&self) -> Vec<Bytes> {
        let is_latest_last = self.latest_index + 1 >= self.learned_prefixes.len();
        let latest_entry =
            if is_latest_last { None } else { self.learned_prefixes.get_index(self.latest_index) };
        self.learned_prefixes
            .iter()
            .chain(latest_entry)
            .map(|(prefix, _)| Bytes(prefix.to_vec()))
            .collect()
    }

    pub(super) fn restore(saved: &[Bytes]) -> Self {
        let mut prefixes = Self::default();
        for prefix in saved.iter().filter(|prefix| !prefix.0.is_empty()) {
            prefixes.insert_prefix(&prefix.0);
        }
        prefixes
    }
}

impl PrefixLayout {
    fn from_prefix(prefix: &[u8]) -> Self {
        let mut offset = 0;
        let mut name_range = None::<Range<usize>>;
        let mut name_count = 0;
        for word in prefix.split(|&byte| byte == b' ') {
            if is_name(word) {
                name_range = Some(
                    name_range.map_or(offset, |name_range| name_range.start)..offset + word.len(),
                );
                name_count += 1;
            }
            offset += word.len() + 1;
        }
        // A prefix with more than three names (the maximum that stern writes) or a trailing colon
        // is treated as a sentence.
        let is_sentence = name_count > 3 || prefix.trim_ascii_end().ends_with(b":");
        let name_range = name_range
            .filter(|name_range| {
                !is_sentence && split_words(&prefix[name_range.clone()]).count() == name_count
            })
            .unwrap_or_default();
        let is_pod =
            name_count > 1 && name_range == (0..prefix.len() - 1) && !prefix.contains(&b'/');
        Self { name_range, is_pod, space_count: memchr_iter(b' ', prefix).count() }
    }

    #[inline(always)]
    fn split_line<'a>(&self, line: &'a [u8], length: usize) -> ParsedPrefix<'a> {
        let (prefix, mut rest) = line.split_at(length);
        // A table row also has a trailing `|` delimiter.
        let is_table_row = !self.is_pod && prefix.starts_with(b"|");
        while is_table_row && let [content @ .., b'|' | b' '] = rest {
            rest = content;
        }
        ParsedPrefix {
            timestamp: &[],
            writer: Writer {
                name: &prefix[self.name_range.clone()],
                is_pod: self.is_pod,
                process_id: &[],
            },
            rest,
        }
    }
}

fn split_words(prefix: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    prefix.trim_ascii_end().split(|&byte| byte == b' ')
}

/// Whether `word` may be the name of a pod, a container or a node.
fn is_name(word: &[u8]) -> bool {
    word.iter().any(u8::is_ascii_lowercase)
        && word
            .iter()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'/'))
        && Level::from_word(word).is_none()
}

/// Whether the pod name in `prefix` contains a hyphen. Pod names generated by any workload
/// controller contain a hyphen.
fn has_pod_name(prefix: &[u8]) -> bool {
    split_words(prefix).nth_back(1).is_some_and(|pod| pod.contains(&b'-'))
}

/// Parses a kubectl prefix such as `[pod/cart-0/manager] `.
#[inline(always)]
fn parse_kubectl_prefix(line: &[u8]) -> Option<ParsedPrefix<'_>> {
    let content = line.strip_prefix(b"[pod/")?;
    let (name, rest) =
        content.split_at(memchr(b']', content).filter(|length| *length <= MAX_PREFIX_BYTES * 2)?);
    Some(ParsedPrefix {
        timestamp: &[],
        writer: Writer { name, is_pod: true, process_id: &[] },
        rest: trim_leading_space(&rest[1..]),
    })
}

/// Parses a log viewer's timestamp. The short format is accepted only if `has_writer_name`.
#[inline(always)]
pub(super) fn parse_timestamp_prefix(
    line: &[u8],
    has_writer_name: bool,
) -> Option<ParsedPrefix<'_>> {
    let (timestamp, rest) =
        split_iso(line).or_else(|| if has_writer_name { split_short(line) } else { None })?;
    Some(ParsedPrefix { timestamp, rest: trim_leading_space(rest), ..ParsedPrefix::default() })
}

/// Returns the stern prefix of a `line` such as `cart-0 manager 04-12 09:15:02 …`. The timestamp
/// marks the end of the prefix, regardless of the message format.
fn find_pod_before_timestamp(line: &[u8]) -> Option<&[u8]> {
    let pod = split_first_word(line);
    let has_hyphen =
        pod.0.contains(&b'-') || split_first_word(trim_leading_space(pod.1)).0.contains(&b'-');
    let mut prefixes = memchr_iter(b' ', line)
        .take(if has_hyphen { 3 } else { 0 })
        .skip(1)
        .map(|space| line.split_at(space + 1));
    let (prefix, _) = prefixes.find(|(prefix, rest)| {
        parse_timestamp_prefix(rest, true).is_some() && prefix.len() <= MAX_PREFIX_BYTES
    })?;
    (has_pod_name(prefix) && PrefixLayout::from_prefix(prefix).is_pod).then_some(prefix)
}

/// Searches `line` for the start of a record, and returns the text before it.
fn find_prefix_before_record(line: &[u8]) -> Option<&[u8]> {
    let window = &line[..line.len().min(MAX_PREFIX_BYTES)];
    // A record inside a string, a value or a URL is quoted text, so a record cannot start after the
    // first of these delimiters.
    let max_start_offset = find_delimiter(window, *b"\"'`=?{");
    // Every format has a `:`, `=` or `{` at a known offset of at most 13 bytes from its start.
    let starts = iter_delimiters(window, *b":={")
        .take_while(|offset| *offset <= max_start_offset + 13)
        .flat_map(|offset| match line[offset] {
            b':' if line.get(offset + 3) == Some(&b':') => {
                [offset.checked_sub(8), offset.checked_sub(13)]
            }
            b':' => [None, None],
            b'=' => [
                [&b"time"[..], b"ts", b"level"]
                    .iter()
                    .find_map(|key| line[..offset].strip_suffix(*key))
                    .map(<[u8]>::len),
                None,
            ],
            _ => [Some(offset), None],
        });
    let start = starts
        .flatten()
        .find(|&start| (1..=max_start_offset).contains(&start) && is_record(&line[start..]))?;
    Some(&line[..start])
}

/// Whether `text` starts with a record. Stricter than [`Header::detect`], because free text also
/// contains key-value pairs and JSON objects.
fn is_record(text: &[u8]) -> bool {
    let is_unambiguous = |header: Header| match header.format {
        Format::Logfmt => {
            header.level != Level::Unknown && memchr::memmem::find(text, b" msg=").is_some()
        }
        Format::Json => header.level != Level::Unknown && !header.timestamp.is_empty(),
        _ => true,
    };
    let detect_after_timestamp = || Header::detect(trim_leading_space(split_iso(text)?.1));
    Header::detect(text).or_else(detect_after_timestamp).is_some_and(is_unambiguous)
}
