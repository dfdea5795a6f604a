//! Tests the HTTP server's endpoints, exposition formats, connection limits and authentication.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::{
    HIT_RULES, Metrics, TestDirectory, assert_contains_all, send_request, wait_until,
};

#[test]
fn endpoints_return_the_expected_status_codes() {
    let exporter = TestDirectory::new().start_exporter("--no-state SAMPLE");
    for method in ["GET", "HEAD"] {
        assert_eq!(
            ["/-/healthy", "/-/ready", "/metrics", "/", "/other"]
                .map(|path| exporter.send_request(method, path, &[]).status),
            [200, 200, 200, 200, 404]
        );
    }
    assert_eq!(exporter.send_request("POST", "/metrics", &[]).status, 405);
}

#[test]
fn text_and_gzipped_openmetrics_responses_are_equivalent() {
    let directory = TestDirectory::new();
    let exporter = directory.start_exporter("SAMPLE");
    let text_response = exporter.send_request("GET", "/metrics", &[]);
    assert_eq!(text_response.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    let openmetrics_response = exporter.send_request(
        "GET",
        "/metrics",
        &[("Accept", "application/openmetrics-text;version=1.0.0"), ("Accept-Encoding", "gzip")],
    );
    assert_eq!(
        openmetrics_response.headers["content-type"],
        "application/openmetrics-text; version=1.0.0; charset=utf-8"
    );
    assert_eq!(openmetrics_response.headers["content-encoding"], "gzip");
    let response =
        std::io::read_to_string(flate2::read::GzDecoder::new(&openmetrics_response.body[..]))
            .unwrap();
    assert!(response.ends_with("# EOF\n"));
    assert_eq!(
        Metrics::parse(&response).into_log_samples(),
        Metrics::parse(&text_response.into_text()).into_log_samples()
    );
}

#[test]
fn scrapers_are_identified_by_user_agent() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    let exporter = directory.start_exporter("--rules rules.yaml a.log");
    assert_eq!(["one", "two"].map(|agent| exporter.scrape_as(agent).get("hits_total")), [None; 2]);
    directory.append("a.log", "hit k=a\n");
    assert_eq!(
        ["one", "one", "one", "two", "two", "one"]
            .map(|agent| exporter.scrape_as(agent).hit_count()),
        [0, 0, 0, 0, 0, 1]
    );
    assert_eq!(exporter.process.read_log().matches("waiting for").count(), 1);
}

#[test]
fn self_metrics_track_source_state() {
    let directory = TestDirectory::new();
    directory.append("a.log", "one\ntwo\n");
    let exporter = directory.start_exporter("a.log");
    let get_source_metrics = |names: &[&str]| {
        names
            .iter()
            .map(|name| exporter.scrape_metrics().get_total(&format!("ctrlog_source_{name}")))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        get_source_metrics(&[
            "present",
            "caught_up",
            "lines_total",
            "bytes_total",
            "behind_bytes",
            "rotations_total"
        ]),
        [1.0, 1.0, 2.0, 8.0, 0.0, 0.0]
    );
    directory.rename("a.log", "a.log.1");
    directory.append("a.log", "three\n");
    assert_eq!(get_source_metrics(&["lines_total", "rotations_total"]), [3.0, 1.0]);
    directory.remove("a.log");
    assert_eq!(get_source_metrics(&["present"]), [0.0]);
    assert!(exporter.scrape_metrics().get_total("process_resident_memory_bytes") > 0.0);
}

#[test]
fn the_status_page_has_sources_and_rules_and_no_log_text() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("<b>.log", "hit k=secret\n");
    let exporter = directory.start_exporter("--rules rules.yaml *.log");
    exporter.scrape_metrics();
    let response = exporter.send_request("GET", "/", &[]).into_text();
    assert_contains_all(
        &response,
        &["&lt;b&gt;.log</td><td>following", r#"<td>hit</td><td class="n">1<"#],
    );
    assert!(!response.contains("secret"));
}

#[test]
fn port_in_use_gives_a_one_line_error() {
    let directory = TestDirectory::new();
    let exporter = directory.start_exporter("a.log");
    let run =
        directory.run_ctrlog(&format!("serve --web.listen-address {} a.log", exporter.address));
    run.assert_fails(1, &[&exporter.address, "in use"]);
    assert_eq!(run.stderr.lines().count(), 1);
}

#[test]
fn excess_and_idle_connections_are_closed_and_counted() {
    let directory = TestDirectory::new();
    let exporter = directory.start_exporter("--limit.connections 2 --limit.header-seconds 2 a.log");
    let mut connections = [(); 3].map(|()| TcpStream::connect(&exporter.address).unwrap());
    connections[0].write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
    for connection in &mut connections {
        let _ = connection.read_to_end(&mut Vec::new());
    }
    let response = wait_until("a free connection", || {
        send_request("GET", &format!("http://{}/metrics", exporter.address), &[]).ok()
    });
    let metrics = Metrics::parse(&response.into_text());
    assert!(metrics.get_total(r#"ctrlog_limit_hits_total{limit="connections"}"#) >= 1.0);
    assert_eq!(metrics.get_total(r#"ctrlog_limit_hits_total{limit="header-seconds"}"#), 2.0);
}

#[test]
fn basic_auth_guards_every_path_and_is_not_turned_off_by_an_empty_file() {
    let directory = TestDirectory::new();
    directory.write(
        "web.yaml",
        format!("basic_auth_users:\n  scraper: {}\n", bcrypt::hash("right", 4).unwrap()),
    );
    let exporter = directory.start_exporter("--web.config.file web.yaml a.log");
    let get_status = |path: &str, credentials: &str| {
        let header = format!(
            "Basic {}",
            base64::Engine::encode(&base64::engine::general_purpose::STANDARD, credentials)
        );
        exporter.send_request("GET", path, &[("Authorization", &header)]).status
    };
    assert_eq!(
        ["scraper:right", "scraper:wrong", "other:right", "scraper", "scraper:right"]
            .map(|credentials| get_status("/metrics", credentials)),
        [200, 401, 401, 401, 200]
    );
    directory.write("web.yaml", "");
    assert_eq!(
        ["/", "/metrics", "/-/ready"].map(|path| exporter.send_request("GET", path, &[]).status),
        [401; 3]
    );
    directory.write(
        "web.yaml",
        format!("basic_auth_users:\n  scraper: {}\n", bcrypt::hash("new", 4).unwrap()),
    );
    assert_eq!(
        ["scraper:right", "scraper:new"].map(|credentials| get_status("/metrics", credentials)),
        [401, 200]
    );
}

#[test]
fn unsupported_web_configuration_is_rejected() {
    let directory = TestDirectory::new();
    let tls = "tls_server_config:\n  cert_file: a.crt\n  key_file: a.key\n";
    for (config, cause) in [
        (format!("{tls}  client_allowed_sans: [a]\n"), "client_allowed_sans"),
        (format!("{tls}  client_auth_type: RequireAnyClientCert\n"), "RequireAnyClientCert"),
        (format!("{tls}  client_ca_file: ca.crt\n"), "client_auth_type"),
        (tls.into(), "a.key"),
        ("basic_auth_user: {}".into(), "basic_auth_user"),
        ("basic_auth_users: {scraper: hunter2}".into(), "not a bcrypt hash"),
    ] {
        directory.write("web.yaml", config);
        let run = directory
            .run_ctrlog("serve --web.listen-address 127.0.0.1:0 --web.config.file web.yaml a.log");
        run.assert_fails(2, &["web.yaml", cause]);
        assert!(!run.stderr.contains("hunter2"));
    }
}
