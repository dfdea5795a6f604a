description: Kyverno's controllers.

rules:
  - name: kyverno-reconciled
    match:
      - message: '^done$'
        fields: {duration: '', id: '', key: ''}
        logger: &worker '(?<controller>[\w-]+)[./]worker$'
    object: $key
    record:
      - {metric: controller_reconcile_duration_seconds, value: $duration}
    examples:
      - log: |
          I0412 09:15:02.000000       1 run.go:154] webhook-controller/worker "msg"="done" "duration"="250ms" "id"=0 "key"="shop/cart"
          2025-04-12T09:15:03Z -4 run.go:133 > done duration=500ms id=1 key=shop/cart logger=webhook-controller/worker v=6
        expect:
          controller_reconcile_duration_seconds_sum{controller="webhook"}: 0.75

  - name: kyverno-failed
    match:
      - {message: '^Retrying request$', fields: {obj: ''}}
      - {message: '^retrying update request$', fields: {key: ''}, set: {controller: background}}
      - {message: '^failed to sync policy$', fields: {key: ''}, set: {controller: policy}}
    extract: {logger: *worker}
    object: [$obj, $key]
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          I0412 09:15:02.000000       1 run.go:95] webhook-controller/worker "msg"="Retrying request" "error"="boom" "id"=1 "obj"="shop/cart"
          I0412 09:15:03.000000       1 update_request_controller.go:160] background "msg"="retrying update request" "error"="boom" "key"="shop/ur-1"
          E0412 09:15:04.000000       1 policy_controller.go:170] PolicyController "msg"="failed to sync policy" "error"="boom" "key"="labels"
        expect:
          controller_reconcile_errors_total{controller="webhook"}: 1
          controller_reconcile_errors_total{controller="background"}: 1
          controller_reconcile_errors_total{controller="policy"}: 1

  - name: kyverno-dropped
    match:
      - {message: '^Failed to process request$', fields: {obj: ''}}
      - {message: '^failed to process update request$', fields: {key: ''}, set: {controller: background}}
      - {message: '^dropping policy out of queue$', fields: {key: ''}, set: {controller: policy}}
    extract: {logger: *worker}
    object: [$obj, $key]
    record:
      - metric: controller_workqueue_drops_total
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 run.go:98] webhook-controller/worker "msg"="Failed to process request" "error"="boom" "id"=1 "obj"="shop/cart"
          E0412 09:15:03.000000       1 update_request_controller.go:170] background "msg"="failed to process update request" "error"="boom" "key"="shop/ur-1"
          I0412 09:15:04.000000       1 policy_controller.go:176] PolicyController "msg"="dropping policy out of queue" "key"="labels"
        expect:
          controller_workqueue_drops_total{controller="webhook"}: 1
          controller_workqueue_drops_total: 3
          controller_reconcile_errors_total: 3
