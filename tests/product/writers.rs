//! Tests streams that interleave the lines of several writers, identified by line prefixes.

use crate::fixture::{BUILTIN_CONFIG, count_log};
use crate::support::{TestDirectory, format_klog_line};

fn format_renewal(second: u32) -> String {
    format!("I0412 09:15:{second:02}.000000 1 a.go:1] successfully renewed lease a/b")
}

#[test]
fn interleaved_panic_is_attributed_to_its_pod() {
    let log = format!(
        "cart-0 manager {}\ncart-1 manager {}\ncart-0 manager panic: boom\n",
        format_renewal(0),
        format_renewal(1)
    );
    let metrics = count_log(&BUILTIN_CONFIG, log);
    assert_eq!(metrics.get_total("controller_panics_total"), 1.0);
    assert_eq!(
        metrics.get(r#"controller_panics_total{pod="cart-0",container="manager"}"#),
        Some(1.0)
    );
}

#[test]
fn multiline_value_is_joined_across_interleaved_pod_lines() {
    let lines = [
        r#"cart-0 manager E0412 09:15:07.000000 1 controller.go:329] "Reconciler error" err=<"#,
        "cart-0 manager \tfirst line",
        &format!("cart-1 manager {}", format_renewal(7)),
        "cart-0 manager \tsecond line",
        r#"cart-0 manager  > controller="cart""#,
    ];
    let metrics = count_log(&BUILTIN_CONFIG, lines.join("\n"));
    assert_eq!(
        metrics.get(r#"controller_reconcile_errors_total{controller="cart",pod="cart-0"}"#),
        Some(1.0)
    );
}

#[test]
fn standby_startup_does_not_change_the_leaders_gauges() {
    let attempt = "I0412 09:15:03.000000 1 a.go:1] attempting to acquire leader lease a/b...";
    let log = format!(
        "cart-0 manager {}\ncart-0 manager {}\ncart-1 manager {attempt}\n",
        format_renewal(0),
        format_renewal(2)
    );
    let metrics = count_log(&BUILTIN_CONFIG, log);
    let get_lease_held = |pod| metrics.get(&format!(r#"controller_lease_held{{pod="{pod}"}}"#));
    assert_eq!([get_lease_held("cart-0"), get_lease_held("cart-1")], [Some(1.0), Some(0.0)]);
    assert_eq!(metrics.get_total("controller_lease_renew_period_seconds"), 2.0);
}

#[test]
fn journald_and_stern_prefixes_identify_the_writer() {
    let prefixes = [
        ("Apr 12 09:15:05 node-a cartd[812]: ", "log:node-a/cartd"),
        ("Apr 12 09:15:05 cartd[812]: ", "log:cartd"),
        ("Sat 2025-04-12 09:15:05 UTC node-a cartd[812]: ", "log:node-a/cartd"),
        ("[ 1234.567890] node-a cartd[812]: ", "log:node-a/cartd"),
        ("1744449305.000000 node-a cartd[812]: ", "log:node-a/cartd"),
        ("cart-0 manager 04-12 09:15:05 ", "log:cart-0/manager"),
        ("shop cart-0 manager 04-12 09:15:05 ", "log:shop/cart-0/manager"),
    ];
    for (prefix, source) in prefixes {
        let metrics = count_log(
            &BUILTIN_CONFIG,
            format!(
                "{prefix}panic: boom\n{prefix}{}\n{prefix}{}\n",
                format_renewal(0),
                format_renewal(2)
            ),
        );
        assert_eq!(metrics.get_label_values("controller_log_records_total", "source"), [source]);
        let totals = ["controller_panics_total", "controller_lease_renew_interval_seconds_sum"];
        assert_eq!(totals.map(|name| metrics.get_total(name)), [1.0, 2.0], "{prefix}");
    }
}

#[test]
fn journal_message_as_a_byte_array_is_decoded() {
    let create_journal_entry = |second| serde_json::json!({"SYSLOG_IDENTIFIER": "cartd", "_PID": "812", "MESSAGE": format_renewal(second).into_bytes()});
    let metrics = count_log(
        &BUILTIN_CONFIG,
        format!("{}\n{}\n", create_journal_entry(0), create_journal_entry(2)),
    );
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 2.0);
}

#[test]
fn a_new_process_id_is_a_restart_and_no_new_source() {
    let format_syslog_line = |(process_id, second)| {
        format!("Apr 12 09:15:00 node-a k3s[{process_id}]: {}\n", format_renewal(second))
    };
    let metrics = count_log(
        &BUILTIN_CONFIG,
        [(7, 0), (7, 2), (8, 30), (8, 32)].map(format_syslog_line).concat(),
    );
    assert_eq!(metrics.select_series("controller_lease_renew_interval_seconds_sum").len(), 1);
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 4.0);
}

#[test]
fn prefix_in_a_pod_log_cannot_change_the_source() {
    let directory = TestDirectory::new();
    let line = format!(
        "2027-01-04T10:00:00Z stdout F [pod/other-0/manager] {}",
        format_klog_line(0, "leaderelection lost")
    );
    directory.write("pods/shop_cart-0_11aa/manager/0.log", line);
    assert_eq!(
        directory.run_scan("pods").get_label_values("controller_lease_losses_total", "source"),
        ["shop/cart-0/manager"]
    );
}

#[test]
fn writers_past_the_limit_share_one_source_and_lose_no_count() {
    let directory = TestDirectory::new();
    let lines = (0..10).map(|pod| format!("[pod/cart-{pod}/manager] {}\n", format_renewal(pod)));
    directory.write("a.log", lines.collect::<String>());
    let metrics = directory.run_scan("--limit.writers 4 a.log");
    assert_eq!(metrics.select_series("controller_lease_renewals_total").len(), 5);
    assert_eq!(metrics.get_total("controller_lease_renewals_total"), 10.0);
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_count"), 0.0);
}
