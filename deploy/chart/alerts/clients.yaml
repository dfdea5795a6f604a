# Alerts from the audit log. Each is suppressed while the equivalent alert from a controller's own log
# is pending or firing, in the client's namespace or for a source without a namespace.
groups:
  - name: ctrlog-clients
    rules:
      # Human users, anonymous probes and nodes are excluded, because their denials are routine.
      - alert: ControllerClientForbidden
        expr: |
          label_replace(label_replace(label_replace(
            sum by (cluster, client, verb, resource) (
              increase(controller_api_requests_total{code="403", client!~"other|system:(anonymous|node)"}[20m])
            ) > 0 # threshold
          , "namespace", "kube-system", "", ""), "namespace", "$1", "client", "(.*)/.*"), "kind", "$1", "resource", "([^.]*).*")
          unless on (cluster, namespace, verb, kind) label_replace(ALERTS{alertname="ControllerForbidden"}, "kind", "$1", "resource", "([^/]*).*")
          unless on (cluster, verb, kind) label_replace(ALERTS{alertname="ControllerForbidden", namespace=""}, "kind", "$1", "resource", "([^/]*).*")
        for: 26m
        labels:
          severity: warning
        annotations:
          summary: The API server repeatedly denies a client's requests with 403.
          description: '{{ $labels.client }} cannot {{ $labels.verb }} {{ $labels.resource }}.'
          runbook: docs/runbooks.md#controllerclientforbidden

      # Pod creates are excluded: an eviction is one, and a PodDisruptionBudget also rejects it with
      # 429.
      - alert: ControllerClientThrottled
        expr: |
          label_replace(label_replace(
            sum by (cluster, client) (
              rate(controller_api_requests_total{code="429", client!="other"}[5m])
              unless controller_api_requests_total{verb="create", resource="pods"}
            ) > 0.05 # threshold
          , "namespace", "kube-system", "", ""), "namespace", "$1", "client", "(.*)/.*")
          unless on (cluster, namespace) ALERTS{alertname="ControllerThrottledByServer"}
          unless on (cluster) ALERTS{alertname="ControllerThrottledByServer", namespace=""}
        for: 11m
        labels:
          severity: warning
        annotations:
          summary: The API server is throttling a client's requests with 429.
          description: '{{ $labels.client }} gets {{ $value | printf "%.2f" }} "too many requests" responses a second.'
          runbook: docs/runbooks.md#controllerclientthrottled

      - alert: ControllerClientConflicts
        expr: |
          label_replace(label_replace(
            sum by (cluster, client, resource) (rate(controller_api_conflicts_total{client!="other"}[5m])) > 0.5 # threshold
          , "namespace", "kube-system", "", ""), "namespace", "$1", "client", "(.*)/.*")
          unless on (cluster, namespace, resource) ALERTS{alertname="ControllerConflictStorm"}
          unless on (cluster, resource) ALERTS{alertname="ControllerConflictStorm", namespace=""}
        for: 11m
        labels:
          severity: warning
        annotations:
          summary: A client's writes repeatedly fail with 409 conflicts.
          description: '{{ $labels.client }} has {{ $value | printf "%.2f" }} conflicts a second on {{ $labels.resource }}.'
          runbook: docs/runbooks.md#controllerclientconflicts

      # Conflicting writes are excluded: they are also repeated, and have their own alerts.
      - alert: ControllerClientHotLoop
        expr: |
          sum by (cluster, client, resource) (rate(controller_api_repeated_writes_total{client!="other"}[5m])) > 0.5 # threshold
          unless sum by (cluster, client, resource) (rate(controller_api_conflicts_total[5m])) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A client is writing the same object in a loop.
          description: '{{ $labels.client }} repeats a write of {{ $labels.resource }} {{ $value | printf "%.1f" }} times a second.'
          runbook: docs/runbooks.md#controllerclienthotloop
