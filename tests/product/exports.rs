//! Tests JSON and CSV exports from log stores and cloud providers. An envelope is the JSON object
//! in which a store wraps a log line.

use serde_json::{Value, json};

use crate::fixture::{BUILTIN_CONFIG, count_log};
use crate::support::{Metrics, TestDirectory, assert_contains_all, format_lease_write};

/// Returns `line_count` tuples of a line, its RFC 3339 time and its Unix time in milliseconds.
fn create_log_lines(line_count: i64) -> Vec<(String, String, i64)> {
    let create_line = |index: i64| {
        let time = jiff::Timestamp::from_millisecond(1_744_449_300_000 + index * 2500).unwrap();
        let message = if index == 2 {
            "\"Reconciler error\" err=\"a, \\\"b\\\"\" controller=\"cart\""
        } else {
            "successfully renewed lease shop/cart"
        };
        (
            format!(
                "I{}       1 leaderelection.go:9] {message}",
                time.strftime("%m%d %H:%M:%S%.6f")
            ),
            format!("{time:.3}"),
            time.as_millisecond(),
        )
    };
    (0..line_count).map(create_line).collect()
}

fn get_totals(metrics: &Metrics) -> [f64; 4] {
    [
        "lease_renew_interval_seconds_count",
        "lease_renew_interval_seconds_sum",
        "reconcile_errors_total{controller=\"cart\"}",
        "log_records_total",
    ]
    .map(|name| metrics.get_total(&format!("controller_{name}")))
}

const EXPECTED_TOTALS: [f64; 4] = [4.0, 12.5, 1.0, 6.0];

/// Builds an envelope from a line, its RFC 3339 time and its Unix time in milliseconds.
type EnvelopeBuilder = fn(&str, &str, i64) -> Value;

/// Returns each log store's envelope builder and the expected suffix of the `source` label.
fn list_envelopes() -> Vec<(EnvelopeBuilder, &'static str)> {
    const POD_SOURCE: &str = "shop/cart-0/manager";
    vec![
        (
            |line, time, _| json!({"log": line, "time": time, "kubernetes": {"namespace_name": "shop", "pod_name": "cart-0", "container_name": "manager"}}),
            POD_SOURCE,
        ),
        (
            |line, time, _| json!({"_source": {"@timestamp": time, "message": line, "log": {"offset": 7}, "kubernetes": {"namespace": "shop", "pod": {"name": "cart-0"}, "container": {"name": "manager"}}}}),
            POD_SOURCE,
        ),
        (
            |line, _, millis| json!({"logStreamName": "scheduler-1", "timestamp": millis, "message": line}),
            ":scheduler-1",
        ),
        (
            |line, time, _| json!({"textPayload": line, "severity": "ERROR", "timestamp": time, "resource": {"labels": {"namespace_name": "shop", "pod_name": "cart-0", "container_name": "manager"}}}),
            POD_SOURCE,
        ),
        (
            |line, time, _| json!({"jsonPayload": {"message": line.split_once("] ").unwrap().1}, "sourceLocation": {"file": "leaderelection.go", "line": "9"}, "severity": "INFO", "timestamp": time}),
            "export",
        ),
        (
            |line, time, _| json!({"time": time, "properties": {"log": format!("{line}\n"), "pod": "scheduler-1"}}),
            ":scheduler-1",
        ),
        (
            |line, time, _| json!({"TimeGenerated": time, "LogMessage": line, "PodNamespace": "shop", "PodName": "cart-0", "ContainerName": "manager"}),
            POD_SOURCE,
        ),
        (
            |line, _, millis| json!({"line": line, "timestamp": format!("{millis}000000"), "fields": {"pod": "cart-0"}}),
            ":cart-0",
        ),
        (
            |line, _, millis| json!({"eventId": "1", "timestamp": millis, "message": json!({"log": line, "stream": "stderr", "kubernetes": {"namespace_name": "shop", "pod_name": "cart-0", "container_name": "manager"}}).to_string()}),
            POD_SOURCE,
        ),
    ]
}

#[test]
fn every_envelope_is_read_in_every_layout_and_order() {
    let directory = TestDirectory::new();
    for (envelope, source) in list_envelopes() {
        let oldest_first: Vec<_> = create_log_lines(6)
            .iter()
            .map(|(line, time, millis)| envelope(line, time, *millis))
            .collect();
        for items in [oldest_first.iter().rev().cloned().collect(), oldest_first] {
            let map_items =
                |layout: fn(&Value) -> String| items.iter().map(layout).collect::<String>();
            let array = Value::from(items.clone());
            let windows_text = format!("\u{feff}\r\n{array:#}\n").replace('\n', "\r\n");
            for text in [
                map_items(|item| format!("{item}\n")),
                map_items(|item| format!("{item:#}\n")),
                array.to_string(),
                windows_text,
            ] {
                directory.write("export", &text);
                let metrics = directory.run_scan("export");
                assert_eq!(get_totals(&metrics), EXPECTED_TOTALS, "{text}");
                assert!(
                    metrics.get_label_values("controller_lease_held", "source")[0]
                        .ends_with(source),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn log_store_api_responses_are_read() {
    let (directory, log) = (TestDirectory::new(), create_log_lines(6));
    let map_items = |item: fn(&str, &str, i64) -> Value| {
        log.iter().rev().map(|(line, time, millis)| item(line, time, *millis)).collect::<Value>()
    };
    for response in [
        json!({"events": map_items(|line, _, millis| json!({"timestamp": millis, "message": line, "ingestionTime": 1}))}),
        json!({"logStream": "a", "logEvents": map_items(|line, _, millis| json!({"id": "1", "timestamp": millis, "message": line}))}),
        json!({"results": map_items(|line, time, _| json!([{"field": "@timestamp", "value": time}, {"field": "@message", "value": line}]))}),
        json!({"data": {"result": [{"stream": {"pod": "cart-0"}, "values": map_items(|line, _, millis| json!([format!("{millis}000000"), line]))}]}}),
        json!({"took": 3, "hits": {"hits": map_items(|line, time, _| json!({"_source": {"@timestamp": time, "log": line}}))}}),
    ] {
        for text in [response.to_string(), format!("{response:#}")] {
            directory.write("export", &text);
            assert_eq!(get_totals(&directory.run_scan("export")), EXPECTED_TOTALS, "{text}");
        }
    }
}

#[test]
fn csv_columns_are_detected_by_header_or_content() {
    let directory = TestDirectory::new();
    for (header, delimiter) in [
        ("@timestamp,@message", ","),
        ("Time,Line", ","),
        ("\"Date\";\"Output\"", ";"),
        ("time\ttext", "\t"),
    ] {
        let rows = create_log_lines(6).into_iter().rev().map(|(line, time, _)| {
            format!("{time}{delimiter}\"{}\"\r\n", line.replace('"', "\"\""))
        });
        directory.write("export.csv", format!("\u{feff}{header}\r\n{}", rows.collect::<String>()));
        assert_eq!(get_totals(&directory.run_scan("export.csv")), EXPECTED_TOTALS, "{header}");
    }
    directory.write("export.csv", "time,first,second\n2025-04-12T09:15:00Z,hello,there\n");
    directory
        .run_ctrlog("scan export.csv")
        .assert_fails(1, &["export.csv", "cannot determine which CSV column", "first, second"]);
}

#[test]
fn plain_log_in_reverse_order_is_read() {
    let directory = TestDirectory::new();
    directory.write(
        "a.log",
        create_log_lines(6).into_iter().rev().map(|(line, ..)| line + "\n").collect::<String>(),
    );
    assert_eq!(get_totals(&directory.run_scan("a.log")), EXPECTED_TOTALS);
}

#[test]
fn single_line_export_is_read_and_truncated_or_oversized_export_is_rejected() {
    let directory = TestDirectory::new();
    let items = create_log_lines(3000)
        .into_iter()
        .map(|(line, time, _)| json!({"line": line, "timestamp": time}));
    let text = items.rev().collect::<Value>().to_string();
    directory.write("export", &text);
    assert_eq!(get_totals(&directory.run_scan("--limit.line-bytes 4096 export"))[3], 3000.0);
    directory
        .run_ctrlog("scan --limit.export-bytes 9999 export")
        .assert_fails(1, &["--limit.export-bytes"]);
    directory.write("export", &text[..5000]);
    directory.run_ctrlog("scan export").assert_fails(1, &["export", "malformed or truncated"]);
}

#[test]
fn two_exports_of_one_container_share_no_series() {
    let (directory, (envelope, pod)) = (TestDirectory::new(), list_envelopes()[0]);
    for (name, lines) in [("a", &create_log_lines(6)[..3]), ("b", &create_log_lines(6)[3..])] {
        directory.write(
            name,
            lines
                .iter()
                .map(|(line, time, millis)| format!("{}\n", envelope(line, time, *millis)))
                .collect::<String>(),
        );
    }
    let sources = directory.run_scan("a b").get_label_values("controller_lease_held", "source");
    assert!(sources.len() == 2 && sources.contains(&pod.to_owned()), "{sources:?}");
}

#[test]
fn cloud_provider_audit_formats_are_read() {
    let directory = TestDirectory::new();
    let events = [0.0, 2.5].map(|second| {
        serde_json::from_str::<Value>(&format_lease_write(second, "cart-0")).unwrap()
    });
    let google = events.iter().map(|event| json!({"timestamp": event["stageTimestamp"], "protoPayload": {"serviceName": "k8s.io", "methodName": "io.k8s.coordination.v1.leases.update",
        "resourceName": "coordination.k8s.io/v1/namespaces/shop/leases/cart", "authenticationInfo": {"principalEmail": event["user"]["username"]}}}));
    let azure = events.iter().map(|event| json!({"AuditId": "a", "Stage": event["stage"], "Verb": event["verb"], "User": event["user"].to_string(),
        "ObjectRef": event["objectRef"], "ResponseStatus": event["responseStatus"].to_string(), "StageReceivedTime": event["stageTimestamp"]}));
    for export in [google.collect(), azure.collect(), json!({"kind": "EventList", "items": events})]
    {
        directory.write("export", export.to_string());
        let metrics = directory.run_scan("export");
        let request = r#"controller_api_requests_total{client="shop/cart",resource="leases.coordination.k8s.io",code="200"}"#;
        assert_eq!([metrics.get_total(request), get_totals(&metrics)[1]], [2.0, 2.5], "{export}");
    }
}

#[test]
fn application_record_is_not_parsed_as_an_envelope() {
    let directory = TestDirectory::new();
    directory.write(
        "a.log",
        "{\"msg\":\"read\",\"log\":\"app.log\",\"line\":7,\"timestamp\":1744449300}\n",
    );
    assert_contains_all(
        &directory.run_ctrlog("explain a.log").expect_success(),
        &["message  read"],
    );
}

#[test]
fn each_layout_gives_its_level_and_a_stack_trace_is_no_record() {
    let conflict = "Operation cannot be fulfilled on pods \"a\": stale";
    for (header, trace) in [
        ("2025-04-12 09:15:02.000000 E | op-mon: ", ""),
        ("E20250412 09:15:02.000000   15142 queue.go:73] ", ""),
        ("2025-04-12T09:15:02Z ERR pkg/sync.go:42 > ", ""),
        ("[2025-04-12T09:15:02Z ERROR cart::sync] ", ""),
        ("2025-04-12T09:15:02.000000Z ERROR cart::sync: ", ""),
        (
            "2025-04-12T09:15:02Z\tERROR\t",
            "example.com/cart/sync.(*Loop).run\n\t/src/sync.go:42\nmain.main\n\t/src/main.go:9\n",
        ),
        (
            "ERROR:cart.sync:",
            "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    save()\nApiException: (409)\nReason: Conflict\nHTTP response body: CONFLICT\n",
        ),
        (
            "2025-04-12 09:15:02,000 - cart - ERROR - ",
            "Traceback (most recent call last):\n  File \"a.py\", line 1\nValueError: CONFLICT\n",
        ),
        (
            "09:15:02.000 [pool 1] ERROR org.example.Cart - ",
            "org.example.StaleException: CONFLICT\n\tat org.example.Cart.save(Cart.java:9)\n\t... 3 more\n",
        ),
        (
            "2025-04-12 09:15:02,000 ERROR [org.exa.Cart] (pool-1) ",
            "org.example.StaleException: CONFLICT\n\tat org.example.Cart.save(Cart.java:9)\nCaused by: org.example.ApiException: CONFLICT\n",
        ),
    ] {
        let metrics = count_log(
            &BUILTIN_CONFIG,
            format!("{header}{conflict}\n{}", trace.replace("CONFLICT", conflict)),
        );
        let totals = ["log_records_total", "log_records_total{level=\"error\"}", "conflicts_total"];
        assert_eq!(
            totals.map(|name| metrics.get_total(&format!("controller_{name}"))),
            [1.0; 3],
            "{header}"
        );
    }
}

#[test]
fn titles_blank_rows_and_line_endings_do_not_change_totals() {
    let (directory, lines) = (TestDirectory::new(), create_log_lines(6));
    let rows = lines
        .iter()
        .rev()
        .map(|(line, time, _)| format!("{time},kcm,\"{}\"\n", line.replace('"', "\"\"")));
    let table = format!("@timestamp,@logStream,@message\n{}", rows.collect::<String>());
    let items =
        lines.iter().rev().map(|(line, time, _)| json!({"timestamp": time, "textPayload": line}));
    let document = format!("{:#}\n", Value::from_iter(items));
    let mut files = vec![
        table.replace('\n', ",\n"),
        table.replace('\n', "\n,,\n"),
        table.replace('\n', "\n  \n"),
    ];
    for text in [table, document] {
        files.extend(
            ["sep=,\n", "$ fetch logs\n\n", "Cart report,,\n,,\n"]
                .map(|title| format!("{title}{text}")),
        );
        files.extend([
            format!("```\n{text}```\n"),
            text.replace('\n', "\r"),
            text.replace('\n', "\r\n"),
        ]);
    }
    for file in files {
        directory.write("export", &file);
        assert_eq!(get_totals(&directory.run_scan("export"))[..3], EXPECTED_TOTALS[..3], "{file}");
    }
}

#[test]
fn lines_of_another_logger_are_not_joined_as_a_stack_trace() {
    for first_line in ["INFO:cart:started", "09:15:02.000 [main] INFO org.example.Cart - started"] {
        let other_lines =
            "INFO:     192.0.2.1:5 - GET /cart 200\n[7] [ERROR] Worker failed\nsold: 3\n";
        let metrics =
            count_log(&BUILTIN_CONFIG, format!("{first_line}\n{}", other_lines.repeat(10)));
        assert_eq!(metrics.get_total("controller_log_records_total"), 31.0, "{first_line}");
    }
}

#[test]
fn csv_supports_prefixed_column_names_and_a_level_column() {
    let directory = TestDirectory::new();
    let rows = create_log_lines(6)
        .into_iter()
        .map(|(line, time, _)| format!("{time},node-a,\"{}\"\n", line.replace('"', "\"\"")));
    directory.write("marked.csv", format!("_time,host,_raw\n{}", rows.collect::<String>()));
    assert_eq!(get_totals(&directory.run_scan("marked.csv")), EXPECTED_TOTALS);

    let row = "2025-04-12T09:15:02Z,ERROR,Reconciler error,cart\n";
    directory.write("levels.csv", format!("Timestamp,Level,Message,controller\n{}", row.repeat(3)));
    let metrics = directory.run_scan("levels.csv");
    assert_eq!(metrics.get_total("controller_log_records_total{level=\"error\"}"), 3.0);
    assert_eq!(metrics.get_total("controller_reconcile_errors_total{controller=\"cart\"}"), 3.0);
}

#[test]
fn a_new_process_in_an_indented_journal_is_a_restart() {
    let directory = TestDirectory::new();
    let entries = create_log_lines(2).into_iter().zip(["7", "8"]).map(|((line, _, millis), process_id)| {
        let time = format!("{millis}000");
        format!(
            "{:#}\n",
            json!({"MESSAGE": line, "__REALTIME_TIMESTAMP": time, "_COMM": "cart", "_PID": process_id})
        )
    });
    directory.write("journal.json", entries.collect::<String>());
    let metrics = directory.run_scan("journal.json");
    assert_eq!(metrics.get_total("controller_lease_renewals_total"), 2.0);
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_count"), 0.0);
}

#[test]
fn python_json_levelname_sets_the_level() {
    let line =
        r#"{"asctime": "2025-04-12 09:15:06,123", "levelname": "ERROR", "message": "sold out"}"#;
    assert_eq!(
        count_log(&BUILTIN_CONFIG, line).get_total("controller_log_records_total{level=\"error\"}"),
        1.0
    );
}
