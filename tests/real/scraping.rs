//! Real Prometheus servers scrape the binary.

use std::process::Stdio;

use crate::prometheus::{PROMETHEUS_PROGRAMS, Prometheus};
use crate::support::{CommandOutput, TestDirectory, format_klog_line, get_repository_path};
use crate::tools::{build_tool_command, create_certificate, find_free_port, run_tool};

const RULES: &str = r#"
metrics:
  hits_total: {type: counter, help: 'Hits, with a "quote" and a \ in the help.', labels: [k]}
rules:
  - {name: hit, match: {message: '^hit$'}, record: {metric: hits_total}}
"#;

#[test]
#[ignore = "needs Prometheus 2 and 3"]
fn exposes_first_events_and_escaped_labels_to_both_versions() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", RULES);
    directory.append("a.log", "msg=hit k=history\n".repeat(1000));
    let arguments = format!(
        "--rules rules.yaml --state-dir state --web.listen-address 127.0.0.1:{} a.log",
        find_free_port()
    );
    let exporter = directory.start_exporter(&arguments);
    let servers = PROMETHEUS_PROGRAMS
        .map(|program| Prometheus::start_with_target(program, &exporter.address, ""));
    let wait_for_both_servers =
        |query: &str| servers.each_ref().map(|server| server.wait_for(query));
    wait_for_both_servers("hits_total");

    directory.append("a.log", "msg=hit k=new\n");
    wait_for_both_servers(r#"increase(hits_total{k="new"}[5m]) > 0"#);

    drop(exporter);
    directory.append("a.log", r#"msg=hit k="while \"down\" \\ \n\xff""#.to_owned() + "\n");
    wait_for_both_servers("up == 0");
    let _exporter = directory.start_exporter(&arguments);
    for (labels, _) in wait_for_both_servers(r#"increase(hits_total{k=~"(?s)while.*"}[5m]) > 0"#) {
        assert_eq!(labels["k"], "while \"down\" \\ \n\u{fffd}");
    }
    for server in &servers {
        assert_eq!(server.wait_for("sum(resets(hits_total[5m]))").1, 0.0);
        assert_eq!(server.wait_for(r#"increase(hits_total{k="history"}[5m])"#).1, 0.0);
        assert_eq!(server.get_fired_alert_names(), [""; 0]);
    }
}

#[test]
#[ignore = "needs Prometheus 2 and 3"]
fn shows_no_increase_for_recount_after_state_loss() {
    let directory = TestDirectory::new();
    let create_losses = |count: i64| {
        (1..=count)
            .rev()
            .map(|index| format_klog_line(index * 100, "leaderelection lost"))
            .collect::<String>()
    };
    let port = find_free_port();
    let servers = PROMETHEUS_PROGRAMS
        .map(|program| Prometheus::start_with_target(program, &format!("127.0.0.1:{port}"), ""));
    // Each exporter process starts with an empty state directory, and counts fewer or more losses
    // than the previous process.
    for (index, loss_count) in [2, 1, 4].into_iter().enumerate() {
        directory.write("a.log", create_losses(loss_count));
        let exporter = directory.start_exporter(&format!(
            "--state-dir state-{index} --web.listen-address 127.0.0.1:{port} a.log"
        ));
        for server in &servers {
            server.wait_for(&format!(
                "count_over_time((ctrlog_source_lines_total == {loss_count})[1m:1s]) >= 4"
            ));
            assert_eq!(server.wait_for("increase(controller_lease_losses_total[5m])").1, 0.0);
        }
        assert_eq!(
            exporter.scrape_metrics().get_total("controller_lease_losses_total"),
            loss_count as f64
        );
        if loss_count == 4 {
            for server in &servers {
                assert_eq!(server.get_fired_alert_names(), [""; 0]);
            }
            directory.append("a.log", format_klog_line(0, "leaderelection lost"));
            for server in &servers {
                server.wait_for("controller_lease_losses_total == 1");
            }
        }
    }
}

#[test]
#[ignore = "needs Prometheus, openssl and curl"]
fn serves_tls_with_client_certificate_and_password() {
    let directory = TestDirectory::new();
    create_certificate(&directory, "ca", None);
    create_certificate(&directory, "untrusted", None);
    for name in ["server", "client"] {
        create_certificate(&directory, name, Some("ca"));
    }
    let tls = "cert_file: server.crt, key_file: server.key, client_ca_file: ca.crt, client_auth_type: RequireAndVerifyClientCert";
    directory.write(
        "web.yaml",
        format!(
            "tls_server_config: {{{tls}}}\nbasic_auth_users: {{scraper: '{}'}}",
            bcrypt::hash("right", 4).unwrap()
        ),
    );
    let exporter = directory.start_exporter("--web.config.file web.yaml SAMPLE");

    let [ca, cert, key] =
        ["ca.crt", "client.crt", "client.key"].map(|name| directory.get_path_string(name));
    let settings = format!(
        "scheme: https, basic_auth: {{username: scraper, password: right}}, tls_config: {{ca_file: {ca}, cert_file: {cert}, key_file: {key}}}"
    );
    assert_eq!(
        Prometheus::start_with_target(PROMETHEUS_PROGRAMS[1], &exporter.address, &settings)
            .wait_for("count(controller_lease_losses_total)")
            .1,
        1.0
    );

    let is_scrape_successful = |options: &str| {
        CommandOutput::from_command(&mut build_tool_command(
            &directory,
            &format!("curl -fsS --noproxy * {options} https://{}/metrics", exporter.address),
        ))
        .exit_code
            == Some(0)
    };
    run_tool(&directory, "openssl req -new -key client.key -subj /CN=old -out old.csr");
    run_tool(
        &directory,
        "openssl x509 -req -in old.csr -CA ca.crt -CAkey ca.key -days 2 -out old.crt",
    );
    assert!(!is_scrape_successful(
        "--cacert ca.crt --cert old.crt --key client.key -u scraper:right"
    ));
    crate::support::wait_until("a log line", || {
        exporter.process.read_log().find("X.509 version 1")
    });

    let client = "--cert client.crt --key client.key";
    assert!(is_scrape_successful(&format!("--cacert ca.crt {client} -u scraper:right")));
    assert!(!is_scrape_successful(&format!("--cacert ca.crt {client} -u scraper:wrong")));
    assert!(!is_scrape_successful("--cacert ca.crt -u scraper:right"));
    assert!(!is_scrape_successful(
        "--cacert ca.crt --cert untrusted.crt --key untrusted.key -u scraper:right"
    ));

    create_certificate(&directory, "server", Some("untrusted"));
    assert!(
        is_scrape_successful(&format!("--cacert untrusted.crt {client} -u scraper:right")),
        "a renewed certificate is loaded"
    );

    let config = std::fs::read_to_string(directory.get_path("web.yaml")).unwrap();
    directory.write("web.yaml", config.replace("server.", "next."));
    assert!(is_scrape_successful(&format!("--cacert untrusted.crt {client} -u scraper:right")));
    create_certificate(&directory, "next", Some("ca"));
    assert!(
        is_scrape_successful(&format!("--cacert ca.crt {client} -u scraper:right")),
        "a file created after the reload is loaded"
    );

    directory.write("web.yaml", config.replace(tls, "cert_file: next.crt, key_file: next.key"));
    assert!(
        !is_scrape_successful("--cacert ca.crt -u scraper:right"),
        "client certificates are still needed"
    );
}

#[test]
#[ignore = "needs promtool"]
fn passes_promtool_metric_checks() {
    let directory = TestDirectory::new();
    directory.write(
        "logs/sample.log",
        std::fs::read(get_repository_path("tests/data/controller-manager.log")).unwrap(),
    );
    crate::dashboards::write_examples(&directory, 0);
    let served = directory.start_exporter("logs").send_request("GET", "/metrics", &[]).into_text();
    for response_body in [served, directory.run_ctrlog("scan logs").expect_success()] {
        directory.write("page", response_body);
        let output = CommandOutput::from_command(
            build_tool_command(&directory, "promtool check metrics")
                .stdin(Stdio::from(std::fs::File::open(directory.get_path("page")).unwrap())),
        );
        assert_eq!((output.exit_code, output.stdout + &output.stderr), (Some(0), String::new()));
    }
}
