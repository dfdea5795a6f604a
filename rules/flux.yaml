description: Reconcile times and failures of Flux.

rules:
  - name: flux-reconcile
    match:
      message: '^(?:\S+ - )?(?:[Rr]econcili?ation finished in|Reconciliation failed after) (?<took>[0-9][^ ,]*s)\b'
      any: &from_flux
        - fields: {controller|reconciler kind: ''}
        - logger: '^controllers?\.'
        - message: ', next (?:run|try) in |^\w+/\S+ - '
    # Excludes the Kubernetes event that duplicates the record.
    unless: {logger: '(?:^|[./])events$'}
    # The last clause matches the output of `flux logs`.
    extract: &controller
      - fields: {controller: '(?<controller>.+)'}
      - logger: '^controllers?\.(?<controller>.+)'
      - message: '^(?<controller>\w+)/\S+ - '
    record:
      - {metric: controller_reconcile_duration_seconds, value: $took}
    examples:
      - log: |
          {"level":"info","ts":"2025-04-12T09:15:02.123Z","msg":"Reconciliation finished in 1.5s, next run in 10m0s","controller":"kustomization"}
          {"level":"error","ts":"2025-04-12T09:15:03.123Z","logger":"controller.kustomization","msg":"Reconciliation failed after 2s, next try in 2m0s","error":"boom"}
          2025-04-12T09:15:04.425Z info Kustomization/shop.gitops - Reconciliation finished in 500ms, next run in 10m0s
        expect:
          controller_reconcile_duration_seconds_sum{controller="kustomization"}: 4
      - log: '{"level":"debug","logger":"events","msg":"Reconciliation finished in 1.5s, next run in 10m0s","type":"Normal"}'
      - log: 'Reconciliation failed after 3 attempts'
      - log: '{"level":"info","ts":"2025-04-12T09:15:02.123Z","msg":"Kustomization applied in 386ms","controller":"kustomization"}'

  - name: flux-reconcile-failed
    match:
      message: '^(?:\S+ - )?(?:Reconciliation failed (?:after [0-9][^ ,]*s\b|terminally)|reconciliation stalled)'
      any: *from_flux
    extract: *controller
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          {"level":"error","ts":"2025-04-12T09:15:02.123Z","msg":"Reconciliation failed after 2s, next try in 2m0s","controller":"kustomization","error":"boom"}
          {"level":"error","ts":"2025-04-12T09:15:03.123Z","msg":"Reconciliation failed terminally due to configuration error","controller":"kustomization","error":"boom"}
        expect:
          controller_reconcile_errors_total{controller="kustomization"}: 2
      - log: '{"level":"error","ts":"2025-04-12T09:15:02.123Z","msg":"reconciliation stalled","controller":"helmchart","error":"boom"}'
        expect:
          controller_reconcile_errors_total{controller="helmchart"}: 1
