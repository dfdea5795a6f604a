//! Tests interactions between packs. These cannot be rule examples, which must pass with only
//! their own pack loaded.

use crate::fixture::{BUILTIN_CONFIG, count_log};

const RECONCILE_ERRORS_METRIC: &str = "controller_reconcile_errors_total";

#[test]
fn a_failure_that_an_operator_and_its_framework_both_log_counts_once() {
    let crossplane = r#"
{"level":"debug","ts":1744449302.0,"msg":"Cannot connect to provider","controller":"managed/bucket","request":{"name":"photos"}}
{"level":"debug","ts":1744449302.1,"msg":"Cannot connect to provider","controller":"managed/bucket","request":{"name":"photos"}}
{"level":"debug","ts":1744449302.1,"msg":"Cannot connect to provider","controller":"managed/bucket","request":{"name":"films"}}
{"level":"error","ts":1744449302.2,"msg":"Reconciler error","controller":"managed/bucket","name":"photos","error":"cannot update managed resource status: boom"}
"#;
    assert_eq!(count_log(&BUILTIN_CONFIG, crossplane).get_total(RECONCILE_ERRORS_METRIC), 3.0);

    let argo_events = r#"
{"level":"error","ts":1744449302.0,"logger":"argo-events.eventbus-controller","msg":"reconcile error","namespace":"shop","sensor":"till"}
{"level":"error","ts":1744449302.1,"msg":"Reconciler error","controller":"sensor-controller","namespace":"shop","name":"till"}
"#;
    assert_eq!(count_log(&BUILTIN_CONFIG, argo_events).get_total(RECONCILE_ERRORS_METRIC), 1.0);
}

#[test]
fn a_sync_that_fails_on_a_conflict_has_one_controller_in_both_metrics() {
    let error = r#"Operation cannot be fulfilled on carts \"c1\": stale"#;
    for (controller, line) in [
        (
            "managed/bucket.store.example",
            r#"{"level":"error","msg":"Reconciler error","controller":"managed/store.example/v1, kind=bucket","error":"ERROR"}"#,
        ),
        (
            "orders",
            r#"level=error msg="re-queuing item due to error processing" logger=cert-manager.orders err="ERROR""#,
        ),
        (
            "orders",
            r#"level=error msg="cert-manager/orders: re-queuing item due to error processing" err="ERROR""#,
        ),
        (
            "webhook",
            r#"level=error msg="Failed to process request" logger=webhook-controller/worker obj=a error="ERROR""#,
        ),
        ("helm", r#"level=error msg="error syncing 'shop/cart': handler helm-controller: ERROR""#),
        (
            "virtualmachine",
            r#"level=info msg="reenqueuing VirtualMachine shop/a" component=virt-controller reason="ERROR""#,
        ),
        (
            "serviceaccount",
            "E0412 09:15:02.000000 1 serviceaccounts_controller.go:177] shop failed with : ERROR",
        ),
        (
            "cart",
            "E0412 09:15:02.000000 1 base_controller.go:268] Cart reconciliation failed: ERROR",
        ),
        (
            "gateway",
            "2025-04-12T09:15:02.000000Z\terror\terror handling shop/cart, retrying: ERROR\tcontroller=gateway",
        ),
        (
            "webhook.certificates",
            r#"level=error msg="Reconcile error" logger=webhook.Certificates knative.dev/traceid=11 error="ERROR""#,
        ),
        ("rollout", r#"level=error msg="rollout syncHandler error: ERROR" rollout=cart"#),
        ("workflow", r#"level=info msg="Failed to re-apply update: ERROR" workflow=nightly"#),
    ] {
        let metrics = count_log(&BUILTIN_CONFIG, line.replace("ERROR", error) + "\n");
        for metric in [RECONCILE_ERRORS_METRIC, "controller_conflicts_total"] {
            assert_eq!(
                metrics.get_label_values(metric, "controller"),
                [controller],
                "{metric}: {line}"
            );
        }
    }
}
