//! Tests that the prefilter drops no match in escaped, wrapped, truncated or corrupt lines.

use std::sync::LazyLock;

use ctrlog::testing::EngineConfig;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::fixture::{BUILTIN_CONFIG, count_log, create_config, create_seeded_config};

/// Rules with short, case-insensitive, overlapping, alternative, escaped and field-key literals.
static EDGE_CASE_CONFIG: LazyLock<EngineConfig> = LazyLock::new(|| {
    let conditions = [
        "{message: 'abc'}",
        "{message: 'bcd'}",
        "{text: '(?i)quick BROWN fox'}",
        "{text: '(?i)fox'}",
        r#"{text: 'say "hello there world" <now> & a/b'}"#,
        "{message: 'cannot (get|list all the) things?$'}",
        "{message: '(?:optional prefix here )?x+(?:repeated literal text)+'}",
        "{message: 'took 5[µm]s to finish the job'}",
        "{fields: {nested.inner_key_name: ''}}",
        "{fields: {'first|second': 'either of two fields'}}",
        r"{text: 'first line of it\nsecond line of it'}",
        "{logger: 'the.logger.name', level: 'info'}",
        "{level: 'warning'}",
    ];
    let rules = conditions.iter().enumerate().map(|(index, conditions)| format!("  - {{name: r{index}, match: {conditions}, record: {{metric: seen_total, labels: {{rule: r{index}}}}}}}\n"));
    create_config(
        "records",
        &format!(
            "metrics: {{seen_total: {{type: counter, labels: [rule]}}}}\nrules:\n{}",
            rules.collect::<String>()
        ),
    )
});

const PHRASES: &[&str] = &[
    "abcd",
    "The QUICK brown Fox",
    r#"say "hello there world" <now> & a/b"#,
    "cannot get thing",
    "cannot list all the things",
    "xxrepeated literal text",
    "took 5µs to finish the job",
    "either of two fields",
    "first line of it\nsecond line of it",
    "nothing",
];

static EXAMPLE_LINES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    BUILTIN_CONFIG
        .rules
        .rules
        .iter()
        .flat_map(|rule| &rule.examples)
        .flat_map(|example| example.log.lines())
        .collect()
});

/// Quotes `text` as JSON. `escape_seed` selects the characters that get redundant escapes or ANSI
/// codes.
fn quote_json(text: &str, escape_seed: usize) -> String {
    let characters = text.chars().enumerate().map(|(character_index, character)| match character {
        _ if escape_seed > 0 && character_index % 23 == escape_seed => {
            format!("\\u{:04x}", character as u32)
        }
        _ if escape_seed > 10 && character_index % 17 == 3 && character.is_alphabetic() => {
            format!("\\u001b[1m{character}")
        }
        '/' if escape_seed == 1 => r"\/".into(),
        '"' | '\\' | '\n' | '\t' => character.escape_default().to_string(),
        _ => character.to_string(),
    });
    format!("\"{}\"", characters.collect::<String>())
}

fn format_record(phrase: &str, format_index: u8, escape_seed: usize) -> String {
    let quoted = quote_json(phrase, escape_seed);
    let klog = format!("W0412 09:15:02.000000       1 a.go:1] {quoted} second={quoted}");
    match format_index % 6 {
        0 => phrase.into(),
        1 => klog,
        2 => format!(
            r#"{{"level":"info","logger":"the.logger.name","msg":{quoted},"nested":{{"inner_key_name":1}}}}"#
        ),
        3 => format!(r#"time="2025-04-12T09:15:02Z" level=info msg=other first={quoted}"#),
        4 => format!(r#"{{"level":"info","msg":{}}}"#, quote_json(&klog, escape_seed)),
        _ => format!(
            "I0412 09:15:02.000000       1 a.go:1] \"m\" first=<\n\t{}\n > n=1",
            phrase.replace('\n', "\n\t")
        ),
    }
}

fn wrap_line(line: &str, wrapper_index: u8, escape_seed: usize, split_index: Index) -> Vec<u8> {
    const TIME: &str = "2025-04-12T09:15:02.123456789Z";
    let (left, right) = line.split_at(line.floor_char_boundary(split_index.index(line.len() + 1)));
    let format_docker_line = |text: &str| {
        format!(
            r#"{{"log":{},"stream":"stderr","time":"{TIME}"}}"#,
            quote_json(text, escape_seed % 10)
        )
    };
    match wrapper_index % 7 {
        0 => format!("{TIME} stderr P {left}\n{TIME} stdout F noise\n{TIME} stderr F {right}\n")
            .into(),
        1 => {
            format!("{}\n{}\n", format_docker_line(left), format_docker_line(&format!("{right}\n")))
                .into()
        }
        2 => format!("{left}\x1b[31m{right}\x1b[0m\r\n").into(),
        3 => format!("cart-0 manager {line}\n").into(),
        4 => [left.as_bytes(), b"\xff", right.as_bytes(), b"\n"].concat(),
        5 => format!("{left}\n").into(),
        _ => format!("{line}\n").into(),
    }
}

fn generate_log(lines: impl Strategy<Value = &'static str>) -> impl Strategy<Value = Vec<u8>> {
    let line = (lines, any::<[u8; 2]>(), 0..20usize, any::<Index>()).prop_map(
        |(phrase, [format_index, wrapper_index], escape_seed, split_index)| {
            format_record(phrase, format_index, escape_seed)
                .lines()
                .flat_map(|line| wrap_line(line, wrapper_index, escape_seed, split_index))
                .collect::<Vec<_>>()
        },
    );
    proptest::collection::vec(line, 1..30).prop_map(|lines| lines.concat())
}

proptest! {
    #![proptest_config(create_seeded_config(300))]

    // `count_log` asserts that the prefiltered and plain strategies give equal results.
    #[test]
    fn prefilter_preserves_matches_of_edge_case_patterns(log in generate_log(select(PHRASES))) {
        prop_assert!(count_log(&EDGE_CASE_CONFIG, &log).get_total("controller_log_records_total") <= log.len() as f64);
    }

    #[test]
    fn prefilter_preserves_matches_of_builtin_packs(log in generate_log(select(&EXAMPLE_LINES[..]))) {
        prop_assert!(count_log(&BUILTIN_CONFIG, &log).get_total("controller_log_records_total") <= log.len() as f64);
    }
}

#[test]
fn every_edge_case_pattern_matches_a_phrase() {
    let lines = PHRASES.iter().flat_map(|phrase| {
        (0..6).map(|format_index| format_record(phrase, format_index, 12) + "\n")
    });
    assert_eq!(
        count_log(&EDGE_CASE_CONFIG, lines.collect::<String>()).select_series("seen_total").len(),
        13
    );
}
