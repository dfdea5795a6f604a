description: The traces that Kubernetes components log for slow operations.

metrics:
  controller_slow_trace_duration_seconds:
    type: histogram
    help: Total time of an operation that was slow enough to be traced. One request can log several.
    labels: [operation]
    buckets: [0.25, 0.5, 1, 2.5, 5, 10, 30, 60]

rules:
  - name: slow-trace
    match:
      # The operation ends where a path, a type or an object's name begins.
      message: '^Trace\[[0-9]+\]: "(?<operation>[A-Za-z]+(?: [A-Za-z]+3?)*)(?:"|[:(]| ).*\(total time: (?<took>[^)]+)\)'
    record:
      - {metric: controller_slow_trace_duration_seconds, value: $took}
    examples:
      - log: |
          I0412 09:15:02.000000       1 trace.go:81] Trace[42]: "List /api/v1/namespaces/shop/pods" (started: 2019-04-12 09:15:00.9 +0000 UTC m=+8.1) (total time: 1.25s):
          I0412 09:15:03.000000       1 trace.go:205] Trace[43]: "List" url:/api/v1/pods,verb:LIST (12-Apr-2025 09:15:00.922) (total time: 1500ms):
          Trace[43]: ---"Objects listed" 1200ms (09:15:02.122)
          Trace[43]: [1.5s] [1.5s] END
          I0412 09:15:04.000000       1 trace.go:205] Trace[44]: "GuaranteedUpdate etcd3" type:*core.Pod (12-Apr-2025 09:15:00.922) (total time: 2000ms):
          I0412 09:15:05.000000       1 trace.go:81] Trace[45]: "Scheduling shop/cart-0" (started: 2019-04-12 09:15:00.9 +0000 UTC m=+8.1) (total time: 3s):
        expect:
          controller_slow_trace_duration_seconds_sum{operation="List"}: 2.75
          controller_slow_trace_duration_seconds_sum{operation="GuaranteedUpdate etcd3"}: 2
          controller_slow_trace_duration_seconds_sum{operation="Scheduling"}: 3

findings:
  - name: slow-traces
    title: Operations were slow enough to be traced
    severity: warning
    metric: controller_slow_trace_duration_seconds
    by: [operation]
    episode: {says: operations were slow, opens: false}
