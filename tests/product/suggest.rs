//! Tests that the rules drafted by `ctrlog suggest` are valid and match their input.

use crate::support::{TestDirectory, assert_contains_all, assert_near};

#[test]
fn drafts_pass_check_and_measure_durations_without_names_in_labels() {
    let directory = TestDirectory::new();
    let lines = (1..=40).map(|number| {
        let (kind, name) = (["cart", "till"][number % 2], ["alpha", "beta", "gamma"][number % 3]);
        format!(
            "time=\"2025-04-12T09:15:02Z\" level=info msg=\"it's priced\" controller={kind} name={name} id=a{number} timeout=5s elapsedMillis={number}\n\
             I0412 09:15:02.000000 1 stock.go:7] Restocked shelf \"shop/{name}\" (took {number}ms), all well\n\
             E0412 09:15:02.000000 1 pay.go:9] payment for {name} was declined: code {number}\n\
             I0412 09:15:02.000000 1 a.go:1] successfully renewed lease a/b\n"
        )
    });
    directory.write("a.log", lines.collect::<String>());
    let drafts = directory.run_ctrlog("suggest a.log").expect_success();
    assert_eq!(drafts.matches("- name:").count(), 3, "{drafts}");
    directory.write("rules.yaml", &drafts);
    assert_contains_all(
        &directory.run_ctrlog("check rules.yaml").expect_success(),
        &["3 examples passed"],
    );

    let metrics = directory.run_scan("--builtin none --rules rules.yaml a.log");
    assert_near(metrics.get_total("app_it_s_priced_seconds_sum"), 0.82, 1e-9);
    assert_eq!(
        metrics.get_label_values("app_it_s_priced_seconds_sum", "controller"),
        ["cart", "till"]
    );
    assert_near(metrics.get_total("app_restocked_shelf_took_all_well_seconds_sum"), 0.82, 1e-9);
    assert_eq!(metrics.get_total("app_payment_for_was_declined_code_total"), 40.0);
    assert!(!format!("{metrics:?}").contains("alpha"));
}

#[test]
fn drafts_from_a_real_log_and_from_none_pass_check() {
    let directory = TestDirectory::new();
    directory.write("empty.log", "");
    for (arguments, rules) in
        [("--builtin none --top 40 SAMPLE", "40 rules"), ("empty.log", "0 rules")]
    {
        directory.write(
            "rules.yaml",
            directory.run_ctrlog(&format!("suggest {arguments}")).expect_success(),
        );
        assert_contains_all(&directory.run_ctrlog("check rules.yaml").expect_success(), &[rules]);
    }
}
