//! Generates the YAML of a rule and a metric for one log statement.

use foldhash::HashSet;

use super::shape::{Duration, DurationLocation, StatementShape, Word, find_duration_range};
use crate::record::Level;
use crate::text::{format_count, is_unprintable};

const DEFAULT_BUCKETS: &str = "[0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300]";
/// The maximum number of words in a message pattern. The pattern is longer if the duration is in a
/// later word.
const MAX_PATTERN_WORD_COUNT: usize = 10;

pub(super) struct Draft {
    pub(super) name: String,
    pub(super) conditions: String,
    /// `format`, `metric` and `rule` are the YAML entries under `formats`, `metrics` and `rules`.
    pub(super) format: String,
    pub(super) metric: String,
    pub(super) rule: String,
}

impl Draft {
    /// Returns `None` if the statement has no constant words to match.
    pub(super) fn new(
        shape: &StatementShape,
        record_count: u64,
        used_names: &HashSet<String>,
    ) -> Option<Self> {
        let duration = shape.duration();
        let constant_words = shape
            .words
            .iter()
            .filter(|word| word.is_constant)
            .flat_map(|word| word.text.split(|c: char| !c.is_ascii_alphabetic()));
        let phrase: Vec<_> =
            constant_words.filter(|word| !word.is_empty()).take(5).map(str::to_lowercase).collect();
        if phrase.is_empty() {
            return None;
        }
        let base_name = format!("app-{}", phrase.join("-"));
        let name = (1..)
            .map(
                |number| {
                    if number == 1 { base_name.clone() } else { format!("{base_name}-{number}") }
                },
            )
            .find(|name| !used_names.contains(name))?;

        let mut conditions =
            format!("      - message: {}\n", quote_yaml(&build_message_pattern(shape, duration)));
        let value = match duration.map(|duration| &duration.location) {
            Some(DurationLocation::Field(key, unit, _)) => {
                conditions +=
                    &format!("        fields: {{{}: '^(?<duration>[0-9].*)'}}\n", quote_yaml(key));
                format!(
                    "        value: $duration\n{}",
                    if *unit == "s" { String::new() } else { format!("        unit: {unit}\n") }
                )
            }
            Some(DurationLocation::Word(_)) => "        value: $duration\n".to_owned(),
            None => String::new(),
        };
        if duration.is_none() && shape.level != Level::Unknown {
            conditions += &format!("        level: {}\n", shape.level.name());
        }

        let (suffix, kind, help, sample_suffix) = match duration {
            Some(_) => ("seconds", "histogram", "The duration in", "_sum"),
            None => ("total", "counter", "The number of", ""),
        };
        let metric_name = format!("{}_{suffix}", name.replace('-', "_"));
        let mut metric = format!(
            "  {metric_name}:\n    type: {kind}\n    help: {help} \"{}\" records.\n",
            phrase.join(" ")
        );
        let labels: Vec<_> =
            shape.label_candidates.iter().filter(|category| category.values.len() > 1).collect();
        let mut selector = format!("{metric_name}{sample_suffix}");
        if !labels.is_empty() {
            metric += &format!(
                "    labels: [{}]\n",
                labels.iter().map(|label| label.key.as_str()).collect::<Vec<_>>().join(", ")
            );
            selector += &format!(
                "{{{}}}",
                labels
                    .iter()
                    .map(|label| format!("{}=\"{}\"", label.key, label.values[0]))
                    .collect::<Vec<_>>()
                    .join(",")
            );
        }
        if duration.is_some() {
            metric += &format!("    buckets: {DEFAULT_BUCKETS}\n");
        }
        let rule = format!(
            "  # Drafted from {}.\n  - name: {name}\n    match:\n{conditions}    record:\n      - metric: {metric_name}\n{value}    examples:\n      - log: {}\n        expect:\n          {selector}: {}\n",
            format_count(record_count, "record"),
            quote_yaml(&shape.line),
            duration.map_or(1.0, |duration| duration.seconds),
        );
        Some(Self { name, conditions, format: String::new(), metric, rule })
    }
}

fn build_message_pattern(shape: &StatementShape, duration: Option<&Duration>) -> String {
    let duration_index = duration.and_then(|duration| {
        if let DurationLocation::Word(index) = duration.location { Some(index) } else { None }
    });
    let last_constant_index = shape
        .words
        .iter()
        .take(MAX_PATTERN_WORD_COUNT)
        .rposition(|word| word.is_constant)
        .unwrap_or(0);
    let word_count = last_constant_index.max(duration_index.unwrap_or(0)) + 1;
    let word_pattern =
        |(index, word): (usize, &Word)| match find_duration_range(word.text.as_bytes()) {
            Some(range) if duration_index == Some(index) => format!(
                "{}(?<duration>[0-9][0-9.µa-z]*[smh]){}",
                regex::escape(&word.text[..range.start]),
                regex::escape(&word.text[range.end..])
            ),
            _ if word.is_constant => regex::escape(&word.text).replace(r"\-", "-"),
            _ if shape.has_variable_length => ".+?".to_owned(),
            _ => r"\S+".to_owned(),
        };
    let mut words: Vec<_> =
        shape.words[..word_count].iter().enumerate().map(word_pattern).collect();
    words.dedup_by(|word, previous| word == ".+?" && previous == ".+?");
    format!(
        "^{}{}",
        words.join(" "),
        if word_count == shape.words.len() && !shape.has_variable_length { "$" } else { "" }
    )
}

/// Quotes `text` as a YAML string. Single quotes are preferred, since backslashes need no escape.
pub(super) fn quote_yaml(text: &str) -> String {
    let needs_escape =
        |character: char| is_unprintable(character) || matches!(character, '\u{fffe}' | '\u{ffff}');
    if !text.contains(needs_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' | '\t' => character.escape_default().to_string(),
        '\u{10000}'.. if needs_escape(character) => format!("\\U{:08x}", character as u32),
        _ if needs_escape(character) => format!("\\u{:04x}", character as u32),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
