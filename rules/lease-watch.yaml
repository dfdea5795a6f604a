description: Changes of Lease objects, from kube:leases or the audit log. They need no verbosity of any controller.

metrics:
  controller_lease_duration_seconds:
    type: gauge
    help: Time after its last renewal at which the lease expires.
    labels: [lease]
  controller_lease_holder_info:
    type: gauge
    help: Always 1, with the holder identity, without its random suffix, as a label.
    labels: [lease, holder]
    clean: {holder: {if_no_name: other}}
  controller_lease_last_change_timestamp_seconds:
    type: gauge
    help: Timestamp of the last renewal, acquisition or release of the lease, by ctrlog's clock or, from an audit log, the API server's.
    labels: [lease]
  controller_lease_regular:
    type: gauge
    help: 1 once this holder, or the one that released the lease, has renewed it three consecutive times at similar intervals, over 15 s or more.
    labels: [lease]
  controller_lease_takeovers_total:
    type: counter
    help: Times the lease was acquired from a holder that had not released it.
    labels: [lease]
  controller_lease_found_expired_total:
    type: counter
    help: Times that a list request returned the lease as expired but still held.
    labels: [lease]

rules:
  # The holder or the duration has changed, so the baseline renew period is no longer valid.
  - name: watch-lease-reset
    match: {message: '^lease reset$', source: &watch '^leases$'}
    clear:
      - controller_lease_holder_info
      - controller_lease_duration_seconds
      - controller_lease_last_renew_timestamp_seconds
      - controller_lease_renew_period_seconds
      - controller_lease_longest_renew_interval_seconds
    cancel: [watch-lease-provisional-interval]

  - name: watch-lease-changed
    match:
      - {message: &changed '^lease (?:listed|acquired|renewed|released)$', source: *watch, fields: {holder: '^$'}, set: {held: '0'}}
      - {message: *changed, source: *watch, set: {held: '1'}}
    record:
      - {metric: controller_lease_held, value: $held}
      - {metric: controller_lease_regular, value: $regular}
      - {metric: controller_lease_last_change_timestamp_seconds, value: $seen}
    examples:
      - source: leases
        log: |
          {"time":"2025-04-12T09:15:00Z","level":"info","msg":"lease listed","lease":"shop/cart","holder":"cart-0","seen":1744449300,"regular":0,"duration":15,"renewed":1744449299}
          {"time":"2025-04-12T09:15:01Z","level":"info","msg":"lease reset","lease":"shop/cart"}
          {"time":"2025-04-12T09:15:01Z","level":"info","msg":"lease released","lease":"shop/cart","holder":"","seen":1744449301,"regular":1}
        expect:
          controller_lease_held: 0
          controller_lease_holder_info: 0
          controller_lease_regular: 1
          controller_lease_last_change_timestamp_seconds: 1744449301
      - log: '{"level":"info","msg":"lease renewed","lease":"flat-7","holder":"bob"}'

  - name: watch-lease-held
    match: {message: *changed, source: *watch, fields: {holder: '.'}}
    record:
      - {metric: controller_lease_holder_info, value: 1}

  - name: watch-lease-timed
    match: {message: *changed, source: *watch, fields: {duration: '', renewed: ''}}
    record:
      - {metric: controller_lease_duration_seconds, value: $duration}

  - name: watch-lease-renew-time
    match: {message: *changed, source: *watch, fields: {renewed: ''}}
    record:
      - {metric: controller_lease_last_renew_timestamp_seconds, value: $renewed}

  - name: watch-lease-expired
    match: {message: '^lease listed$', source: *watch, fields: {expired: 'true'}}
    record:
      - metric: controller_lease_found_expired_total
    examples:
      - source: leases
        log: '{"time":"2025-04-12T09:15:00Z","level":"info","msg":"lease listed","lease":"shop/cart","holder":"cart-0","seen":1744449300,"regular":0,"expired":true}'
        expect:
          controller_lease_found_expired_total: 1

  - name: watch-lease-acquired
    match: {message: '^lease acquired$', source: *watch}
    record:
      - metric: controller_lease_acquisitions_total

  - name: watch-lease-taken-over
    match: {message: '^lease acquired$', source: *watch, fields: {taken_from: ''}}
    record:
      - metric: controller_lease_takeovers_total
    examples:
      - source: leases
        log: '{"time":"2025-04-12T09:15:00Z","level":"info","msg":"lease acquired","lease":"shop/cart","holder":"cart-1","seen":1744449300,"regular":0,"duration":15,"renewed":1744449300,"taken_from":"cart-0"}'
        expect:
          controller_lease_takeovers_total: 1
          controller_lease_acquisitions_total: 1
          controller_lease_holder_info{holder="cart-1"}: 1
          controller_lease_duration_seconds: 15

  - name: watch-lease-renewed
    match: {message: '^lease renewed$', source: *watch}
    record:
      - metric: controller_lease_renewals_total

  - name: watch-lease-interval
    match: {message: '^lease renewed$', source: *watch, fields: {interval: ''}}
    record:
      - {metric: controller_lease_renew_interval_seconds, value: $interval}
      - {metric: controller_lease_renew_period_seconds, value: $interval, keep: lowest_median}
      - {metric: controller_lease_longest_renew_interval_seconds, value: $interval, keep: peak}
    examples:
      - source: leases
        log: '{"time":"2025-04-12T09:15:02Z","level":"info","msg":"lease renewed","lease":"shop/cart","holder":"cart-0","seen":1744449302,"regular":1,"duration":15,"renewed":1744449302,"interval":2.5}'
        expect:
          controller_lease_renewals_total{lease="shop/cart"}: 1
          controller_lease_renew_interval_seconds_sum: 2.5
          controller_lease_renew_period_seconds: 2.5

  # At the audit level Metadata, only the next write shows whether a gap was an election.
  - name: watch-lease-provisional-interval
    match: {message: '^lease renewed$', source: *watch, fields: {provisional_interval: ''}}
    delay: {for: 250ms, by: [$lease]}
    record:
      - {metric: controller_lease_renew_interval_seconds, value: $provisional_interval}
      - {metric: controller_lease_renew_period_seconds, value: $provisional_interval, keep: lowest_median}
      - {metric: controller_lease_longest_renew_interval_seconds, value: $provisional_interval, keep: peak}
    examples:
      - log: |
          {"auditID":"a1","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"cart"},"responseStatus":{"code":200},"stageTimestamp":"2025-04-12T09:15:00.000000Z"}
          {"auditID":"a2","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"cart"},"responseStatus":{"code":200},"stageTimestamp":"2025-04-12T09:15:17.000000Z"}
          {"auditID":"a3","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"cart"},"responseStatus":{"code":200},"stageTimestamp":"2025-04-12T09:15:17.250000Z"}
          {"auditID":"a4","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"cart"},"responseStatus":{"code":200},"stageTimestamp":"2025-04-12T09:15:19.250000Z"}
        expect:
          controller_lease_acquisitions_total{lease="shop/cart"}: 1
          controller_lease_renew_interval_seconds_sum: 2

  - name: watch-lease-write-failed
    match: {message: '^lease write failed$', source: *watch}
    record:
      - metric: controller_lease_errors_total
      - metric: controller_lease_request_failures_total
    examples:
      - log: |
          {"auditID":"a1","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"cart"},"responseStatus":{"code":200},"stageTimestamp":"2025-04-12T09:15:00.000000Z"}
          {"auditID":"a2","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"cart"},"responseStatus":{"code":504},"stageTimestamp":"2025-04-12T09:15:07.000000Z"}
          {"auditID":"a3","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"cart"},"responseStatus":{"code":409},"stageTimestamp":"2025-04-12T09:15:08.000000Z"}
          {"auditID":"a4","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"leases","namespace":"shop","name":"till"},"responseStatus":{"code":403},"stageTimestamp":"2025-04-12T09:15:09.000000Z"}
        expect:
          controller_lease_request_failures_total: 1
          controller_lease_errors_total{lease="shop/cart"}: 1

  - name: watch-lease-deleted
    match: {message: '^lease deleted$', source: *watch}
    cancel: [watch-lease-provisional-interval]
    remove:
      - controller_lease_held
      - controller_lease_regular
      - controller_lease_holder_info
      - controller_lease_duration_seconds
      - controller_lease_last_change_timestamp_seconds
      - controller_lease_last_renew_timestamp_seconds
      - controller_lease_renew_period_seconds
      - controller_lease_longest_renew_interval_seconds
      - controller_lease_renew_interval_seconds
      - controller_lease_renewals_total
      - controller_lease_acquisitions_total
      - controller_lease_takeovers_total
      - controller_lease_found_expired_total
      - controller_lease_errors_total
      - controller_lease_request_failures_total
    examples:
      - source: leases
        log: |
          {"time":"2025-04-12T09:15:00Z","level":"info","msg":"lease acquired","lease":"shop/cart","holder":"cart-0","seen":1744449300,"regular":0}
          {"time":"2025-04-12T09:15:00Z","level":"info","msg":"lease acquired","lease":"shop/till","holder":"till-0","seen":1744449300,"regular":0,"duration":15,"renewed":1744449300}
          {"time":"2025-04-12T09:15:01Z","level":"info","msg":"lease deleted","lease":"shop/cart","holder":""}
        expect:
          controller_lease_acquisitions_total: 1
          controller_lease_holder_info: 1

findings:
  - name: lease-expired
    title: A lease expired and has not been reacquired
    severity: warning
    metric: controller_lease_found_expired_total
    by: [lease]
  - name: lease-holder
    title: The lease has a holder
    severity: ok
    metric: controller_lease_holder_info
    # Only a list response shows the current holder.
    except: '"msg":"lease (?:acquired|renewed)"'
    by: [lease, holder]
