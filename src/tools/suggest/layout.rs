//! Drafts a format for lines in no known format. A layout is a regex, inferred from the positions
//! of a line's timestamp and level, and a timestamp format.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::draft::{Draft, quote_yaml};
use crate::record::Level;
use crate::text::format_count;

/// The maximum number of lines that `LayoutCounts` samples.
const MAX_SAMPLE_LINE_COUNT: u64 = 2000;
/// The maximum number of words before the timestamp, and the number of words after the timestamp
/// that are searched for a level.
const MAX_PREFIX_WORD_COUNT: usize = 4;
/// Unambiguous timestamp formats: a regex, and a `strptime` format unless the parser is built in.
const TIMESTAMP_FORMATS: [(&str, Option<&str>); 6] = [
    (r"\d{4}[/-]\d\d[/-]\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?", None),
    (r"\d\d/[A-Z][a-z]{2}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}", Some("%d/%b/%Y:%H:%M:%S %z")),
    (r"\d\d/[A-Z][a-z]{2}/\d{4}:\d\d:\d\d:\d\d\.\d+", Some("%d/%b/%Y:%H:%M:%S%.f")),
    (
        r"[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)? \d{4}",
        Some("%a %b %e %H:%M:%S%.f %Y"),
    ),
    (r"\d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d(?:\.\d+)?", Some("%d %b %Y %H:%M:%S%.f")),
    (r"\d\d\.\d\d\.\d{4} \d\d:\d\d:\d\d(?:\.\d+)?", Some("%d.%m.%Y %H:%M:%S%.f")),
];
/// The pattern of the text after the timestamp in a web server's access log.
const ACCESS_LOG_PATTERN: &str = r#"\] "(?<message>[^"]*)" (?<status>\d{3}) (?<bytes>\S+)"#;

static REGEXES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let times = TIMESTAMP_FORMATS.iter().map(|(pattern, _)| (*pattern).to_owned());
    times
        .chain([format!("^{ACCESS_LOG_PATTERN}")])
        .filter_map(|pattern| Regex::new(&pattern).ok())
        .collect()
});

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pattern: String,
    time_format: Option<&'static str>,
}

/// The line count and the first line of each layout.
#[derive(Default)]
pub(super) struct LayoutCounts {
    counts: IndexMap<Layout, (u64, String)>,
    line_count: u64,
}

impl LayoutCounts {
    pub(super) fn sample_line(&mut self, line: impl FnOnce() -> String) {
        if self.line_count < MAX_SAMPLE_LINE_COUNT {
            self.line_count += 1;
            let line = line();
            if let Some(layout) = Layout::from_line(&line) {
                self.counts.entry(layout).or_insert((0, line)).0 += 1;
            }
        }
    }

    /// Drafts a format and a counting rule for the most frequent layout. Returns `None` unless more
    /// than half of the sampled lines have that layout.
    pub(super) fn draft_majority_layout(&self) -> Option<(&Layout, Draft)> {
        let (layout, (count, line)) = self.counts.iter().max_by_key(|(_, (count, _))| count)?;
        (2 * count > self.line_count).then(|| (layout, layout.create_draft(*count, line)))
    }
}

impl Layout {
    pub(super) fn from_line(line: &str) -> Option<Self> {
        let (request, times) = REGEXES.split_last()?;
        let time_matches = times
            .iter()
            .zip(TIMESTAMP_FORMATS)
            .filter_map(|(regex, time_format)| Some((regex.find(line)?, time_format)));
        let (time_match, (time_pattern, time_format)) =
            time_matches.min_by_key(|(time_match, _)| time_match.start())?;
        let prefix = &line[..time_match.start()];
        let suffix = &line[time_match.end()..];
        let (prefix, opening_delimiter) =
            prefix.split_at(prefix.rfind(' ').map_or(0, |space_index| space_index + 1));
        let (closing_delimiter, rest) = suffix.split_once(' ').unwrap_or((suffix, ""));
        let prefix_words: Vec<_> = prefix.split_whitespace().collect();
        if prefix_words.len() > MAX_PREFIX_WORD_COUNT
            || [opening_delimiter, closing_delimiter].concat().contains(char::is_alphanumeric)
        {
            return None;
        }

        let level_index = prefix_words.iter().position(|word| build_level_pattern(word).is_some());
        let mut pattern = format!(
            "^{}{}",
            build_words_pattern(&prefix_words, level_index),
            regex::escape(opening_delimiter)
        );
        pattern += &format!("(?<time>{time_pattern})");
        if request.is_match(suffix) {
            return Some(Self { pattern: pattern + ACCESS_LOG_PATTERN, time_format });
        }
        let suffix_words: Vec<_> = rest.split_whitespace().take(MAX_PREFIX_WORD_COUNT).collect();
        let suffix_level_index = suffix_words
            .iter()
            .position(|word| level_index.is_none() && build_level_pattern(word).is_some());
        let suffix_words = build_words_pattern(
            &suffix_words[..suffix_level_index.map_or(0, |index| index + 1)],
            suffix_level_index,
        );
        Some(Self {
            pattern: format!(
                "{pattern}{} +{suffix_words}(?<message>.*)",
                regex::escape(closing_delimiter)
            ),
            time_format,
        })
    }

    fn create_draft(&self, count: u64, line: &str) -> Draft {
        let time_format = self
            .time_format
            .map_or(String::new(), |time_format| format!("    time: '{time_format}'\n"));
        let label = if self.pattern.ends_with(ACCESS_LOG_PATTERN) { "status" } else { "level" };
        Draft {
            name: "app-record".to_owned(),
            conditions: String::new(),
            format: format!(
                "  - name: app\n    pattern: {}\n{time_format}",
                quote_yaml(&self.pattern)
            ),
            metric: format!(
                "  app_records_total:\n    type: counter\n    help: The number of records in the format app.\n    labels: [{label}]\n"
            ),
            rule: format!(
                "  # Drafted from {}.\n  - name: app-record\n    match: {{format: app}}\n    record:\n      - metric: app_records_total\n    examples:\n      - log: {}\n        expect:\n          app_records_total: 1\n",
                format_count(count, "record"),
                quote_yaml(line),
            ),
        }
    }
}

/// Builds a pattern that matches `words.len()` arbitrary words, and captures the word at
/// `level_index` as the level.
fn build_words_pattern(words: &[&str], level_index: Option<usize>) -> String {
    let patterns = words.iter().enumerate().map(|(index, word)| match build_level_pattern(word) {
        Some(pattern) if level_index == Some(index) => pattern + " +",
        _ => r"\S+ +".to_owned(),
    });
    patterns.collect()
}

/// Builds a pattern that captures the level, if `word` is a level such as `[error]` or `INFO:`.
fn build_level_pattern(word: &str) -> Option<String> {
    let name = word.trim_matches(|character: char| character.is_ascii_punctuation());
    Level::from_word(name.as_bytes())?;
    let (opening_delimiter, closing_delimiter) = word.split_once(name)?;
    Some(format!(
        r"{}(?<level>\w+){}",
        regex::escape(opening_delimiter),
        regex::escape(closing_delimiter)
    ))
}
