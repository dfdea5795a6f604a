description: Sync errors of OpenShift operators built on library-go.

rules:
  - name: library-go-sync-failed
    match:
      - message: &keyed '^"(?<controller>[\w./ -]+)" controller failed to sync "'
      - message: &unkeyed '^(?<controller>[\w-]+) reconciliation failed: '
        caller: 'base_controller\.go'
      - {message: &unhandled '^Unhandled Error$', fields: {err: *keyed}}
      - {message: *unhandled, fields: {err: *unkeyed}}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 base_controller.go:270] "CartController" controller failed to sync "shop/cart", err: boom
          E0412 09:15:03.000000       1 base_controller.go:268] CartController reconciliation failed: boom
          E0412 09:15:04.000000       1 base_controller.go:279] "Unhandled Error" err="CartController reconciliation failed: boom" logger="UnhandledError"
          E0412 09:15:05.000000       1 base_controller.go:281] "Unhandled Error" err="\"CartController\" controller failed to sync \"shop/cart\", err: boom"
        expect:
          controller_reconcile_errors_total{controller="cartcontroller"}: 4
      - log: 'I0412 09:15:02.000000       1 status_controller.go:218] clusteroperator/shop diff: CartDegraded: CartController reconciliation failed: boom'
