description: Reconcile times and errors of controllers built on Knative's libraries.

rules:
  - name: knative-reconcile
    match:
      - message: '^Reconcile (?:succeeded|failed)\. Time taken: (?<duration>[0-9]\S*s)\.?$'
      - message: '^Reconcile (?:succeeded|error|conflict)$'
        fields: {duration: '', knative.dev/controller|knative.dev/key|knative.dev/traceid: ''}
    record:
      - metric: controller_reconcile_duration_seconds
        value: $duration
        labels: &controller {controller: {from: ['${knative.dev/controller}', $controller, $logger]}}
    examples:
      - log: |
          {"level":"info","ts":"2020-03-22T09:15:02.495Z","msg":"Reconcile succeeded. Time taken: 250ms.","knative.dev/controller":"route-controller","knative.dev/key":"shop/cart"}
          {"level":"info","ts":"2020-06-22T09:15:02.495Z","msg":"Reconcile failed. Time taken: 750ms","knative.dev/controller":"route-controller","knative.dev/key":"shop/cart"}
          {"severity":"INFO","timestamp":"2025-04-12T09:15:02.1Z","logger":"webhook.Certificates","message":"Reconcile succeeded","knative.dev/key":"shop/cart","duration":"2s"}
        expect:
          controller_reconcile_duration_seconds_sum{controller="route"}: 1
          controller_reconcile_duration_seconds_sum{controller="webhook.certificates"}: 2

  - name: knative-reconcile-failed
    match:
      - message: '^Reconcile failed\. Time taken: '
      - message: '^Reconcile error$'
        fields: {knative.dev/controller|knative.dev/key|knative.dev/traceid: ''}
    # Before 2021, one failure logged both messages.
    once: {by_if_present: '${knative.dev/key}', within: 1s, across: statements}
    record:
      - {metric: controller_reconcile_errors_total, labels: *controller}
    examples:
      - log: |
          {"level":"error","ts":"2020-06-22T09:15:02.495Z","msg":"Reconcile error","knative.dev/controller":"route-controller","error":"boom"}
          {"level":"info","ts":"2020-06-22T09:15:02.495Z","msg":"Reconcile failed. Time taken: 3ms","knative.dev/controller":"route-controller","knative.dev/key":"shop/cart"}
          {"severity":"ERROR","timestamp":"2025-04-12T09:15:02.1Z","message":"Reconcile error","knative.dev/controller":"route-controller","knative.dev/key":"shop/cart","duration":"2s","error":"boom"}
        expect:
          controller_reconcile_errors_total{controller="route"}: 2

  - name: knative-conflict-named
    match: {error: 'Operation cannot be fulfilled', fields: {knative.dev/traceid: ''}}

  # This message does not name the resource. The conflicts pack counts messages that do.
  - name: knative-conflict
    match:
      - message: '^Reconcile conflict$'
        fields: {knative.dev/controller|knative.dev/key: ''}
    unless:
      - error: 'Operation cannot be fulfilled'
      - after: {rule: knative-conflict-named, by: ['${knative.dev/traceid}'], within: 1s}
    record:
      - {metric: controller_conflicts_total, labels: *controller}
    examples:
      - log: '{"severity":"DEBUG","timestamp":"2025-04-12T09:15:02.1Z","message":"Reconcile conflict","knative.dev/controller":"route-controller","duration":"2s"}'
        expect:
          controller_conflicts_total{controller="route"}: 1
          controller_reconcile_duration_seconds_sum: 2
      - log: |
          {"severity":"WARNING","message":"Failed to update resource status","knative.dev/key":"shop/cart","knative.dev/traceid":"11","error":"Operation cannot be fulfilled on routes"}
          {"severity":"DEBUG","message":"Reconcile conflict","knative.dev/key":"shop/cart","knative.dev/traceid":"11","duration":"2s"}
