//! Tests the inputs of the one-shot commands: files, directories, globs and standard input.

use crate::support::{
    CommandOutput, HIT_RULES, Metrics, TestDirectory, assert_contains_all, compress_gzip,
    generate_hits,
};

fn create_log_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write(".rules.yaml", HIT_RULES);
    for (name, hit_count) in [
        ("a.log", 1),
        ("a.log.1", 2),
        ("deep/er/b.log", 8),
        ("deep/c.txt", 16),
        ("deep/.hidden", 32),
        ("odd[1].log", 64),
    ] {
        directory.write(&format!("logs/{name}"), generate_hits(hit_count));
    }
    directory.write("logs/a.log.2.gz", compress_gzip(generate_hits(4).as_bytes()));
    directory
}

#[test]
fn inputs_accept_files_directories_and_globs() {
    let directory = create_log_directory();
    let cases = [
        ("logs/a.log", 7),
        ("logs/a.log logs/a.log.1 logs/deep/../a.log", 7),
        ("logs/a.log.2.gz", 4),
        ("logs/a.log --exclude *.gz", 3),
        ("logs", 95),
        ("logs --exclude deep", 71),
        ("logs --exclude logs/deep/er --exclude ./logs/odd*", 23),
        ("logs/**/*.log", 79),
        ("logs/*/*.{txt,md}", 16),
        ("logs/odd[1].log", 64),
    ];
    for (inputs, total) in cases {
        assert_eq!(
            directory.run_scan(&format!("--rules .rules.yaml {inputs}")).hit_count(),
            total,
            "{inputs}"
        );
    }
    assert_eq!(
        directory
            .run_scan("--rules .rules.yaml logs/a.log*")
            .get_label_values("hits_total", "source"),
        [directory.get_path_string("logs/a.log")]
    );
}

#[test]
fn stdin_accepts_gzip_and_flags_accept_environment_variables() {
    let directory = create_log_directory();
    let archive = std::fs::File::open(directory.get_path("logs/a.log.2.gz")).unwrap();
    let output = CommandOutput::from_command(
        directory
            .build_command("scan -")
            .stdin(archive)
            .env("CTRLOG_RULES", ".rules.yaml")
            .env("CTRLOG_BUILTIN", "none"),
    )
    .expect_success();
    assert_eq!(
        output,
        "# HELP hits_total Hits.\n# TYPE hits_total counter\nhits_total{k=\"a\",source=\"stdin\"} 4\n"
    );
}

#[test]
fn unreadable_input_fails_without_printing_partial_totals() {
    let directory = create_log_directory();
    directory.write("cut.log.gz", &compress_gzip(generate_hits(9000).as_bytes())[..3000]);
    directory.write("a.log.xz", b"\xfd7zXZ\0\0\0");
    for (inputs, cause) in [
        ("logs missing.log", "missing.log: no such file"),
        ("none/*.log", "no such file"),
        ("cut.log.gz", "cut.log.gz: the compressed data is truncated"),
        ("a.log.xz", "a.log.xz: the compressed data is truncated"),
    ] {
        let run = directory.run_ctrlog(&format!("scan {inputs}"));
        run.assert_fails(1, &[cause]);
        assert_eq!(run.stdout, "");
    }
    for flags in
        ["--builtin hve", "--timezone Mars/Olympus", "--year 12", "--exclude [", "--frobnicate"]
    {
        assert_eq!(
            directory.run_ctrlog(&format!("scan logs {flags}")).exit_code,
            Some(2),
            "{flags}"
        );
    }
}

#[test]
fn a_limit_that_is_reached_is_reported() {
    let directory = TestDirectory::new();
    directory.write(
        "a.log",
        format!(
            "{{\"level\":\"error\",\"msg\":\"Reconciler error\",\"controller\":\"c\",\"a\":{}}}\n",
            "[".repeat(100_000)
        ),
    );
    let run = directory.run_ctrlog("scan a.log");
    assert_contains_all(&run.stderr, &["--limit.json-depth was reached 1 time"]);
    assert_eq!(
        Metrics::parse(&run.expect_success()).get_total("controller_reconcile_errors_total"),
        1.0
    );
}

#[test]
fn serve_and_scan_give_equal_metrics() {
    let directory = TestDirectory::new();
    assert_eq!(
        directory.start_exporter("SAMPLE").scrape_metrics().into_log_samples(),
        directory.run_scan("SAMPLE").into_log_samples()
    );
}

#[test]
fn missing_kubeconfig_or_invalid_kube_input_gives_a_one_line_error() {
    let directory = TestDirectory::new();
    for (arguments, code, cause) in [
        ("scan kube:", 1, "--kubeconfig"),
        ("serve --web.listen-address 127.0.0.1:0 kube:leases", 1, "--kubeconfig"),
        ("scan kube:pods", 2, "kube:pods/NAMESPACE"),
        ("scan kube:leases/a?b", 2, "is not a valid namespace name"),
        ("scan kube: --selector a=b", 2, "applies only to kube:pods"),
    ] {
        let run = directory.run_ctrlog(arguments);
        run.assert_fails(code, &[cause]);
        assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    }
}
