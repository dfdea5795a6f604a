groups:
  - name: ctrlog-controllers
    rules:
      # Default verbosity logs at most one wait per 10 s, so the minimum rate is half of that: 0.05/s.
      - alert: ControllerThrottled
        expr: |
          histogram_quantile(0.9, sum without (verb) (rate(controller_throttle_wait_seconds_bucket[5m]))) > 1 # threshold
          and sum without (verb) (rate(controller_throttle_wait_seconds_count[5m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A controller's requests are delayed by its client-side rate limiter.
          description: 'The 90th percentile of rate limiter waits logged by {{ $labels.source }} is {{ $value | humanizeDuration }}.'
          runbook: docs/runbooks.md#controllerthrottled

      - alert: ControllerThrottledByServer
        expr: |
          rate(controller_server_throttles_total[5m]) > 0.05 # threshold
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The API server is throttling a controller's requests with 429.
          description: '{{ $labels.source }} gets {{ $value | printf "%.2f" }} "too many requests" responses a second.'
          runbook: docs/runbooks.md#controllerthrottledbyserver

      - alert: ControllerReconcilesSlow
        expr: |
          histogram_quantile(0.9, rate(controller_reconcile_duration_seconds_bucket[10m])) > 30 # threshold
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A controller's reconciles are slow.
          description: 'The 90th percentile of reconcile duration for "{{ $labels.controller }}" in {{ $labels.source }} is {{ $value | humanizeDuration }}.'
          runbook: docs/runbooks.md#controllerreconcilesslow

      - alert: ControllerReconcileErrors
        expr: |
          rate(controller_reconcile_errors_total[5m]) > 0.1 # threshold
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A controller's reconciles are failing repeatedly.
          description: '"{{ $labels.controller }}" in {{ $labels.source }} fails {{ $value | printf "%.2f" }} times a second.'
          runbook: docs/runbooks.md#controllerreconcileerrors

      - alert: ControllerConflictStorm
        expr: |
          sum without (controller) (rate(controller_conflicts_total[5m])) > 0.5 # threshold
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A controller's writes repeatedly fail with 409 conflicts.
          description: '{{ $labels.source }} has {{ $value | printf "%.2f" }} conflicts a second on {{ $labels.resource }}.'
          runbook: docs/runbooks.md#controllerconflictstorm

      - alert: ControllerWatchesFailing
        expr: |
          sum without (kind) (increase(controller_watch_errors_total{reason!="expired"}[5m])) > 3 # threshold
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A controller cannot list or watch, so its cache is going stale.
          description: '{{ $labels.source }} had {{ $value | printf "%.0f" }} failed lists or watches in 5 minutes ({{ $labels.reason }}).'
          runbook: docs/runbooks.md#controllerwatchesfailing

      # The 20m range exceeds a work queue's maximum backoff of 17 minutes. `for` exceeds the range, so
      # a single denial does not fire the alert.
      - alert: ControllerForbidden
        expr: |
          increase(controller_forbidden_errors_total[20m]) > 0 # threshold
        for: 25m
        labels:
          severity: warning
        annotations:
          summary: RBAC repeatedly denies a controller's requests.
          description: '{{ $labels.source }} cannot {{ $labels.verb }} {{ $labels.resource }}.'
          runbook: docs/runbooks.md#controllerforbidden

      - alert: ControllerVolumeForceDetached
        expr: |
          increase(controller_volume_force_detaches_total[15m]) > 0 # threshold
        labels:
          severity: warning
        annotations:
          summary: A volume was detached while it may still have been mounted.
          description: '{{ $labels.source }} forced {{ $value | printf "%.0f" }} detaches in 15 minutes.'
          runbook: docs/runbooks.md#controllervolumeforcedetached

      # Any Go program can panic, so the source must also have a controller-specific metric.
      - alert: ControllerPanicked
        expr: |
          increase(controller_panics_total[15m]) > 0 # threshold
          and on (job, instance, source) {__name__=~"controller_(lease_held|lease_renewals_total|reconcile_errors_total|(reconcile_duration|throttle_wait|cache_sync_duration)_seconds_count)"}
        labels:
          severity: warning
        annotations:
          summary: A controller panicked.
          description: '{{ $labels.source }} panicked {{ $value | printf "%.0f" }} times in 15 minutes.'
          runbook: docs/runbooks.md#controllerpanicked
