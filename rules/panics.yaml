description: Go panics, whether recovered or fatal.

metrics:
  controller_panics_total:
    type: counter
    help: Panics and fatal errors of the Go runtime. One crash counts once.

rules:
  - name: panic
    match:
      - statement: '^Observed a panic(?:$|: | in )'
      # Argo's panic message.
      - {message: '^Recovered from panic(?:$|: )', any: [{fields: {appkey|application|workflow|rollout: ''}}, {message: 'goroutine \d+ \[|: runtime error: '}]}
      - message: '^apiserver panic''d(?:$| on )'
      # The Go runtime's message starts an unformatted line. The indented lines after it belong to the same panic.
      - {message: '^panic: ', level: unknown}
      - {message: '^fatal error: [a-z]', level: unknown}
      - message: 'Reconciler error$'
        fields: {err|error: '^panic: .* \[recovered\]'}
    # Each handler in the call stack logs the panic. Recovered reconciles are distinguished by reconcile ID.
    once: {by_if_present: $reconcileID, within: 1s}
    record:
      - metric: controller_panics_total
    examples:
      - log: '{"appkey":"gitops/shop","level":"error","msg":"Recovered from panic: boom","time":"2025-04-12T09:15:02Z"}'
        expect:
          controller_panics_total: 1
      - log: |
          E0412 09:15:02.000000       1 runtime.go:79] Observed a panic: "invalid memory address or nil pointer dereference" (runtime error: invalid memory address)
          goroutine 7 [running]:
          panic({0x1a2b3c, 0x4d5e6f})
          panic: runtime error: invalid memory address [recovered]
          	panic: runtime error: invalid memory address
        expect:
          controller_panics_total: 1
      - log: |
          {"level":"error","ts":"2025-04-12T09:15:02Z","msg":"Observed a panic","controller":"cart","reconcileID":"5e1f","panic":"boom"}
          {"level":"error","ts":"2025-04-12T09:15:02Z","msg":"Reconciler error","controller":"cart","reconcileID":"5e1f","error":"panic: boom [recovered]"}
          {"level":"error","ts":"2025-04-12T09:15:02Z","msg":"Observed a panic","controller":"cart","reconcileID":"6a2b","panic":"boom"}
        expect:
          controller_panics_total: 2
      - log: |
          E0412 09:15:02.000000       1 wrap.go:58] apiserver panic'd on GET /api/v1/pods
          2025-04-12T09:16:02Z	INFO	Observed a panic in reconciler: boom	{"controller": "cart"}
          I0412 09:17:02.000000       1 main.go:10] starting
          fatal error: concurrent map writes
        expect:
          controller_panics_total: 3
      - log: 'fatal error: The bucket does not exist'
      - log: 'I0412 09:15:02.000000       1 flags.go:64] FLAG: --recover-from-panic: "true"'

findings:
  - name: panics
    title: The process panicked
    severity: critical
    metric: controller_panics_total
    mark: true
    episode: {says: $source panicked, many: $count programs panicked, explains: [fatal-exit, leader-vanished]}
