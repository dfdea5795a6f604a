# Each alert fires once per cluster and lease, regardless of how many inputs report the lease. `x -
# min_over_time(x)` is the exact increase of a counter; increase() would extrapolate a new series. A
# renewal gap counts only if the watch has been connected for two scrapes, which excludes gaps caused by
# an outage or a suspend of the exporter.
groups:
  - name: ctrlog-leases
    interval: 10s
    rules:
      # The first `or` operand detects a single long interval, and the second a sustained increase. The
      # longest interval resets with each holder. The histogram confirms that the interval is recent,
      # and not read from an old log.
      - alert: ControllerLeaseRenewalDrift
        expr: |
          max by (cluster, lease) (
            controller_lease_longest_renew_interval_seconds
            and (
              controller_lease_longest_renew_interval_seconds / (controller_lease_renew_period_seconds > 0.2)
              > 2.1 # threshold
              and histogram_quantile(1,
                controller_lease_renew_interval_seconds_bucket
                - min_over_time(controller_lease_renew_interval_seconds_bucket[3m])
              ) / controller_lease_renew_period_seconds > 1.15
              or
              controller_lease_longest_renew_interval_seconds / (controller_lease_renew_period_seconds > 0.2) > 1.15
              and (controller_lease_renew_interval_seconds_sum - min_over_time(controller_lease_renew_interval_seconds_sum[5m]))
              / (controller_lease_renew_interval_seconds_count - min_over_time(controller_lease_renew_interval_seconds_count[5m]) >= 3)
              / controller_lease_renew_period_seconds > 1.15
              # After an acquisition, the mean may include the previous holder's intervals.
              unless changes(controller_lease_acquisitions_total[5m]) > 0
            )
            unless controller_lease_regular == 0
            # Exclude leases in the audit log that are used as mutexes, whose intervals are irregular.
            unless histogram_quantile(0.7,
              controller_lease_renew_interval_seconds_bucket{source="audit"}
              - min_over_time(controller_lease_renew_interval_seconds_bucket[1h])
            ) / controller_lease_renew_period_seconds > 1.6
            # An exporter that reads one API server's audit log sees a false gap while the client uses
            # another.
            unless (
              controller_lease_renew_period_seconds{source="audit"} and on (cluster, lease)
              count by (cluster, lease) (controller_lease_last_renew_timestamp_seconds{source="audit"} > time() - 600) > 1
              or
              controller_lease_longest_renew_interval_seconds{source="audit"}
              > 1.1 * controller_lease_longest_renew_interval_seconds offset 45s
              and on (cluster) count by (cluster) (ctrlog_source_present{source="audit"}) > 1
            )
          )
        labels:
          severity: warning
        annotations:
          summary: A leader is renewing its lease later than its normal interval.
          description: >-
            {{ with printf `controller_lease_holder_info{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}{{ . | first | label "holder" }}{{ else }}{{ with printf `controller_lease_held{cluster=%q,lease=%q,source!="audit"} == 1` $labels.cluster $labels.lease | query }}{{ . | first | label "source" }}{{ end }}{{ end }}
            renewed {{ $labels.lease }} after {{ $value | printf "%.1f" }} s{{ with printf `controller_lease_renew_period_seconds{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}; normal is {{ . | first | value | printf "%.1f" }} s{{ end }}{{ with printf `controller_lease_duration_seconds{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}, and the lease duration is {{ . | first | value | printf "%.0f" }} s{{ end }}.
          runbook: docs/runbooks.md#controllerleaserenewaldrift

      # The holder is considered alive if its log shows no exit, or its container is running.
      - alert: ControllerLeaseRenewalStalled
        expr: |
          max by (cluster, lease) (
            (
              timestamp(controller_lease_last_change_timestamp_seconds) - controller_lease_last_change_timestamp_seconds
              > controller_lease_duration_seconds + 75
              and controller_lease_regular == 1
              and on (job, instance, source)
                min_over_time(ctrlog_source_connected[45s]) * count_over_time(ctrlog_source_connected[75s]) >= 2
              and on (cluster, lease) (
                controller_lease_held{source!~"leases|audit"} == 1
                and on (job, instance, source) ctrlog_source_present == 1
                unless on (job, instance, source) ctrlog_source_connected == 0
                or
                label_replace(
                  label_replace(controller_lease_holder_info, "pod", "$1", "holder", "(.+)"),
                  "namespace", "$1", "lease", "(.*)/.*"
                )
                and on (cluster, namespace, pod) min by (cluster, namespace, pod) (
                  ctrlog_source_connected == 1 or ctrlog_source_connected and on (job, instance, source) controller_lease_held
                ) == 1
              )
            )
            or
            # Without a lease watch, use logged renewals. A failover takes under 8 periods plus a
            # minute.
            (
              time() - controller_lease_last_renew_timestamp_seconds{source!="audit"} > 75 + 8 * controller_lease_renew_period_seconds
              # The timestamp changed within 1d (not an old log) and not within 1m (not clock skew).
              and changes(controller_lease_last_renew_timestamp_seconds[1d]) > 0
              and changes(controller_lease_last_renew_timestamp_seconds[1m]) == 0
              # No other source has renewed the lease since.
              and controller_lease_last_renew_timestamp_seconds >= on (cluster, lease) group_left ()
                max by (cluster, lease) (max_over_time(controller_lease_last_renew_timestamp_seconds{source!="audit"}[1d]))
              and on (job, instance, source) ctrlog_source_present == 1
              and on (job, instance, source) ctrlog_source_behind_bytes < 1e6
              unless on (job, instance, source) (ctrlog_source_stuck == 1 or ctrlog_source_connected == 0)
              # A successor may not log its renewals.
              unless on (cluster, lease) (controller_lease_held == 1 unless controller_lease_last_renew_timestamp_seconds)
              unless on (cluster, lease) controller_lease_regular{source="leases"}
              unless on (cluster, lease) changes(controller_lease_last_renew_timestamp_seconds{source="audit"}[1m]) > 0
            )
          )
        for: 20s
        labels:
          severity: critical
        annotations:
          summary: A leader is still running, but has stopped renewing its lease.
          description: &renewal_gap_description >-
            {{ with printf `controller_lease_holder_info{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}{{ . | first | label "holder" }}{{ else }}{{ with printf `controller_lease_held{cluster=%q,lease=%q,source!="audit"} == 1` $labels.cluster $labels.lease | query }}{{ . | first | label "source" }}{{ end }}{{ end }}
            has not renewed {{ $labels.lease }} for {{ $value | printf "%.0f" }} s{{ with printf `controller_lease_renew_period_seconds{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}; normal is {{ . | first | value | printf "%.1f" }} s{{ end }}{{ with printf `controller_lease_duration_seconds{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}, and the lease duration is {{ . | first | value | printf "%.0f" }} s{{ end }}.
          runbook: docs/runbooks.md#controllerleaserenewalstalled

      # This warning applies only to leases whose duration is long enough to alert before expiry.
      - alert: ControllerLeaseRenewalStalled
        expr: |
          max by (cluster, lease) (
            timestamp(controller_lease_last_change_timestamp_seconds) - controller_lease_last_change_timestamp_seconds
            > (clamp_min(2 * controller_lease_renew_period_seconds + 5, 30) < controller_lease_duration_seconds)
            < controller_lease_duration_seconds + 45
            and controller_lease_regular == 1
            and on (job, instance, source)
              min_over_time(ctrlog_source_connected[45s]) * count_over_time(ctrlog_source_connected[75s]) >= 2
          )
        labels:
          severity: warning
        annotations:
          summary: A leader has stopped renewing its lease.
          description: *renewal_gap_description
          runbook: docs/runbooks.md#controllerleaserenewalstalled

      - alert: ControllerLeaderless
        expr: |
          max by (cluster, lease) (
            timestamp(controller_lease_last_change_timestamp_seconds) - controller_lease_last_change_timestamp_seconds < 3600
            > (controller_lease_duration_seconds + 45 or controller_lease_held + 90)
            # A successor may crash before it has become regular.
            and (controller_lease_regular == 1 or controller_lease_held == 1 and max_over_time(controller_lease_regular[1h]) == 1)
            and on (job, instance, source)
              min_over_time(ctrlog_source_connected[45s]) * count_over_time(ctrlog_source_connected[75s]) >= 2
          )
          unless on (cluster, lease) ALERTS{alertname="ControllerLeaseRenewalStalled", severity="critical", alertstate="firing"}
        labels:
          severity: warning
        annotations:
          summary: A lease that was renewed regularly has no leader.
          description: >-
            No one has renewed {{ $labels.lease }} for {{ $value | printf "%.0f" }} s.
            {{ with printf `controller_lease_holder_info{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}Its last holder was {{ . | first | label "holder" }}.{{ else }}Its last holder released it.{{ end }}
          runbook: docs/runbooks.md#controllerleaderless

      # The "lost" log line has no lease name. The renewal failure counter has a lease label, but a new
      # series is first exported as 0.
      - alert: ControllerLeaseLost
        expr: |
          group by (cluster, lease) (
            increase(controller_lease_renew_failures_total[10m]) > 0
            or controller_lease_renew_failures_total == 0 and on (job, instance, source) increase(controller_lease_losses_total[10m]) > 0
          )
          or group by (cluster, source) (
            increase(controller_lease_losses_total[10m]) > 0
            unless on (job, instance, source) (increase(controller_lease_renew_failures_total[11m]) > 0 or controller_lease_renew_failures_total == 0)
          )
        labels:
          severity: critical
        annotations:
          summary: A leader lost its lease.
          description: >-
            {{ $labels.source }}{{ with printf `topk(1, increase(controller_lease_renew_failures_total{cluster=%q,lease=%q}[10m]))` $labels.cluster $labels.lease | query }}{{ . | first | label "source" }}{{ end }}
            lost {{ or $labels.lease "its leadership" }} in the last 10 minutes.
          runbook: docs/runbooks.md#controllerleaselost

      # One failed request stalls a leader for 5 s, so it fires the alert. A standby's errors must
      # exceed the threshold.
      - alert: ControllerLeaseErrors
        expr: |
          max by (cluster, lease) (
            increase(controller_lease_errors_total[5m])
            > 5 # threshold
            or increase(controller_lease_request_failures_total[5m]) > 0
            and on (job, instance, source) (
              controller_lease_held == 1
              or ctrlog_source_present{source="audit"}
              or ctrlog_source_present unless on (job, instance, source) (controller_lease_held or controller_lease_acquisitions_total or controller_lease_renew_failures_total)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: A controller failed to read or write its lease.
          description: >-
            {{ with printf `topk(1, increase(controller_lease_errors_total{cluster=%q,lease=%q}[5m]))` $labels.cluster $labels.lease | query }}{{ . | first | label "source" }}{{ end }}
            had {{ $value | printf "%.0f" }} lock errors in 5 minutes on {{ or $labels.lease "its lease" }}.
          runbook: docs/runbooks.md#controllerleaseerrors

      # Exclude leases used as mutexes, which also change holder often, but are released after few
      # renewals.
      - alert: ControllerLeaseFlapping
        expr: |
          max by (cluster, lease) (
            sum by (cluster, lease) (
              max_over_time(controller_lease_acquisitions_total{source!~"leases|audit"}[30m]) - min_over_time(controller_lease_acquisitions_total[30m])
              unless resets(controller_lease_acquisitions_total[30m]) > 0
            )
            or controller_lease_acquisitions_total{source="audit"} - min_over_time(controller_lease_acquisitions_total[30m])
            and controller_lease_renewals_total - min_over_time(controller_lease_renewals_total[30m])
              > 8 * (controller_lease_acquisitions_total - min_over_time(controller_lease_acquisitions_total[30m]))
            unless on (cluster, lease) controller_lease_regular{source="leases"}
            or controller_lease_takeovers_total - min_over_time(controller_lease_takeovers_total[30m])
            and max_over_time(controller_lease_regular[1h]) == 1
          )
          >= 5 # threshold
        labels:
          severity: warning
        annotations:
          summary: A lease's holder is changing frequently.
          description: >-
            {{ $labels.lease }} was acquired {{ $value }} times in 30 minutes, last by
            {{ with printf `controller_lease_holder_info{cluster=%q,lease=%q}` $labels.cluster $labels.lease | query }}{{ . | first | label "holder" }}{{ else }}{{ with printf `controller_lease_held{cluster=%q,lease=%q,source!="audit"} == 1` $labels.cluster $labels.lease | query }}{{ . | first | label "source" }}{{ end }}{{ end }}.
          runbook: docs/runbooks.md#controllerleaseflapping

      - alert: ControllerLeaseRenewalsNotLogged
        expr: |
          group by (cluster, lease) (
            (controller_lease_held{source!~"leases|audit"} == 1 unless controller_lease_last_renew_timestamp_seconds)
            and on (job, instance, source) ctrlog_source_present == 1
          )
          unless on (cluster, lease) last_over_time(controller_lease_regular[1h])
          unless on (cluster, lease) controller_lease_last_renew_timestamp_seconds{source="audit"}
        for: 10m
        labels:
          severity: info
        annotations:
          summary: No input reports a leader's renewals, so drift cannot be detected.
          description: >-
            {{ with printf `controller_lease_held{cluster=%q,lease=%q,source!="audit"} == 1` $labels.cluster $labels.lease | query }}{{ . | first | label "source" }}{{ end }}
            holds {{ $labels.lease }}. Add kube:leases to ctrlog's inputs.
          runbook: docs/runbooks.md#controllerleaserenewalsnotlogged
