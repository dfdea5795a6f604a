//! Tests that logs of programs other than controllers match no built-in rule, even if they quote
//! controller messages.

use std::collections::BTreeSet;

use ctrlog::testing::{Assembler, LimitHits, Limits, Record};

use crate::fixture::{BUILTIN_CONFIG, count_log};

/// Returns the names of the nonzero metrics of `log`, except `controller_log_records_total`.
fn collect_nonzero_metric_names(log: &str) -> BTreeSet<String> {
    let names = count_log(&BUILTIN_CONFIG, log).0.into_iter().filter(|(_, value)| *value != 0.0);
    names.map(|((name, _), _)| name).filter(|name| name != "controller_log_records_total").collect()
}

/// Returns the message and the error texts of each record in the built-in rules' examples.
fn collect_example_texts() -> BTreeSet<String> {
    let mut example_texts = BTreeSet::new();
    for example in BUILTIN_CONFIG.rules.rules.iter().flat_map(|rule| &rule.examples) {
        let (log, limits) = (format!("{}\n", example.log), Limits::default());
        Assembler::default().push_block(
            log.as_bytes(),
            &BUILTIN_CONFIG.rules.formats,
            &limits,
            &mut LimitHits::default(),
            |entry| {
                let mut scratch_buffer = Vec::new();
                let record = Record::parse(
                    &entry.header,
                    limits.json_depth,
                    Record::default(),
                    &mut scratch_buffer,
                );
                let texts = record.error_texts().map(|text| text.to_bytes().into_owned());
                let texts = texts.chain([record.message.to_vec()]);
                example_texts
                    .extend(texts.map(|text| String::from_utf8(text).unwrap().replace('\n', " ")));
            },
        );
    }
    assert!(example_texts.len() > 300, "{}", example_texts.len());
    example_texts
}

#[test]
fn rule_text_in_a_url_user_input_or_sql_is_not_counted() {
    let mut false_positives = Vec::new();
    for example_text in collect_example_texts() {
        let (quoted, sql) =
            (serde_json::to_string(&example_text).unwrap(), example_text.replace('\'', "''"));
        let query = example_text.replace(' ', "+").replace('"', "%22");
        let access = r#"192.0.2.7 - - [12/Apr/2025:09:15:02 +0000] "GET"#;
        let lines = [
            format!(r#"{access} /search?q={query} HTTP/1.1" 200 512 "-" "curl/8""#),
            format!(r#"{access} / HTTP/1.1" 200 512 "-" {quoted}"#),
            format!(r#"{{"level":"info","msg":"search","query":{quoted}}}"#),
            format!(
                r#"{{"level":"error","caller":"chat/post.go:40","msg":"not stored","body":{quoted}}}"#
            ),
            format!("level=warning msg=\"slow page\" referrer={quoted}"),
            format!("I0412 09:15:02.000000       1 ticket.go:40] \"Ticket filed\" title={quoted}"),
            format!(
                "2025-04-12 09:15:02 UTC [7] LOG:  statement: SELECT id FROM posts WHERE body = '{sql}'"
            ),
            format!(
                "2025-04-12 09:15:02 UTC [7] STATEMENT:  insert into notes (body) values ('{sql}')"
            ),
            format!(
                "level=error msg=\"query failed\" sql={:?}",
                format!("UPDATE a SET b = '{sql}'")
            ),
        ];
        false_positives.extend(
            lines.into_iter().filter(|line| !collect_nonzero_metric_names(line).is_empty()),
        );
    }
    assert!(false_positives.is_empty(), "{}", false_positives.join("\n"));
}

#[test]
fn similar_messages_from_other_programs_are_not_counted() {
    let logs = include_str!("../data/bystanders.log");
    for log in logs.split("\n\n") {
        assert_eq!(collect_nonzero_metric_names(log), BTreeSet::new(), "{log}");
    }
}

#[test]
fn api_status_text_matches_in_any_error_field() {
    let text = r#"Operation cannot be fulfilled on pods \"a\": the object has been modified"#;
    for key in ["err", "error", "lastError", "errorVerbose", "exception", "cause"] {
        let line = format!(r#"{{"level":"info","msg":"will retry","{key}":"saving: {text}"}}"#);
        assert_eq!(
            collect_nonzero_metric_names(&line),
            ["controller_conflicts_total".to_owned()].into(),
            "{line}"
        );
    }
}

#[test]
fn no_label_takes_free_text() {
    for example in BUILTIN_CONFIG.rules.rules.iter().flat_map(|rule| &rule.examples) {
        for word in ["cart", "shop", "Created", "FailedMount", "deployment", "PUT", "pods"] {
            let metrics = count_log(&BUILTIN_CONFIG, example.log.replace(word, "bob@shop.example"));
            let mut values = metrics.0.keys().flat_map(|(_, labels)| labels.values());
            assert_eq!(values.find(|value| value.contains('@')), None, "{word} in {}", example.log);
        }
    }
}
