description: The Prometheus operator.

rules:
  - name: prometheus-operator-failed
    match:
      - error: '^[Ss]ync "(?<key>[a-z0-9-]+/[a-z0-9.-]+)" failed: '
    object: $key
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          level=error ts=2025-04-12T09:15:02.000Z caller=klog.go:116 msg="sync \"shop/main\" failed: boom"
          {"ts":"2025-04-12T09:15:04Z","level":"error","msg":"Unhandled Error","err":"sync \"shop/main\" failed: boom"}
        expect:
          controller_reconcile_errors_total{controller=""}: 2
