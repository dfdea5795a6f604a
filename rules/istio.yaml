description: The work queues of istiod.

rules:
  - name: istio-item-failed
    match:
      - message: '^(?:[\w -]+: )?error handling (?<key>.*?), (?:retrying(?: \(retry count: [0-9]+\))?|and retry budget exceeded): '
        format: console|json
      - message: '^Work item handle failed(?: \(.*\), retry after delay|: .*, (?:retry|drop) it$)'
    extract: &controller {message: '\scontroller=(?<controller>[\w -]+)$'}
    object: $key
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: '2025-04-12T09:15:02.000000Z	error	controllers	error handling shop/cart, retrying (retry count: 1): boom	controller=gateway'
        expect:
          controller_reconcile_errors_total{controller="gateway"}: 1
      - log: '2025-04-12T09:15:02.000000Z	error	controllers	Work item handle failed (boom), retry after delay 1s'
        expect:
          controller_reconcile_errors_total{controller=""}: 1

  - name: istio-item-dropped
    match:
      - {message: '^(?:[\w -]+: )?error handling .*, and retry budget exceeded: ', format: console|json}
      - message: '^Work item handle failed: .*, drop it$'
    extract: *controller
    record:
      - metric: controller_workqueue_drops_total
    examples:
      - log: |
          2025-04-12T09:15:02.000000Z	error	controllers	error handling shop/cart, and retry budget exceeded: boom	controller=gateway
          2025-04-12T09:15:03.000000Z	error	Work item handle failed: boom 3 times, drop it
        expect:
          controller_workqueue_drops_total{controller="gateway"}: 1
          controller_workqueue_drops_total: 2
          controller_reconcile_errors_total: 2
