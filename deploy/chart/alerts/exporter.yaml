groups:
  - name: ctrlog-exporter
    rules:
      - alert: CtrlogDown
        expr: |
          up{job=~".*ctrlog.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(ctrlog_build_info[1d]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ctrlog cannot be scraped, so alerts on its metrics cannot fire.
          description: '{{ $labels.instance }} has been down for 5 minutes.'
          runbook: docs/runbooks.md#ctrlogdown

      - alert: CtrlogBehind
        expr: |
          ctrlog_source_behind_bytes > 10e6 # threshold
          and on (job, instance, source) ctrlog_source_lines_total
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: ctrlog has a large backlog of unread log data.
          description: '{{ $labels.instance }} is {{ $value | humanize1024 }}B behind {{ $labels.source }}.'
          runbook: docs/runbooks.md#ctrlogbehind

      - alert: CtrlogDisconnected
        expr: max without (source) (1 - ctrlog_source_connected{source="leases"}) > 0 or ctrlog_inputs_disconnected > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: ctrlog cannot watch the Kubernetes API, so its lease alerts may not fire.
          description: '{{ $labels.instance }} has been disconnected or denied access for 2 minutes. See its log for the cause.'
          runbook: docs/runbooks.md#ctrlogdisconnected

      - alert: CtrlogStuck
        expr: (ctrlog_source_stuck == 1 and on (job, instance, source) ctrlog_source_lines_total) or ctrlog_inputs_stuck > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A read of a log is blocked.
          description: '{{ $labels.instance }} is blocked reading {{ or $labels.source "its inputs" }}.'
          runbook: docs/runbooks.md#ctrlogstuck

      # A container that is not a controller has no series until its first error, so the offset clause
      # detects a new non-zero counter.
      - alert: CtrlogReadErrors
        expr: |
          (ctrlog_source_caught_up == 0 and ctrlog_source_errors_total > 0)
          or increase(ctrlog_source_errors_total[15m]) > 0
          or (ctrlog_source_errors_total > 0 unless ctrlog_source_errors_total offset 15m)
          or increase(ctrlog_input_errors_total[15m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ctrlog could not read a log.
          description: '{{ $labels.instance }} had an error reading {{ or $labels.source "its inputs" }}.'
          runbook: docs/runbooks.md#ctrlogreaderrors

      - alert: CtrlogAtLimit
        expr: increase(ctrlog_limit_hits_total{limit!="header-seconds"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: ctrlog reached a configured limit and is rejecting input.
          description: '{{ $labels.instance }} reached --limit.{{ $labels.limit }} {{ $value | printf "%.0f" }} times in 15 minutes.'
          runbook: docs/runbooks.md#ctrlogatlimit

      - alert: CtrlogReloadFailed
        expr: ctrlog_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ctrlog failed to reload its rule files, and would fail to restart with them.
          description: '{{ $labels.instance }} is still using its previous rules.'
          runbook: docs/runbooks.md#ctrlogreloadfailed

      - alert: CtrlogStateNotSaved
        expr: increase(ctrlog_state_save_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: ctrlog cannot save its state.
          description: '{{ $labels.instance }} failed to save its state {{ $value | printf "%.0f" }} times in 5 minutes.'
          runbook: docs/runbooks.md#ctrlogstatenotsaved
