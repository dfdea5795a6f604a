description: client-go's leader election, from the first attempt to the loss of a lease.

metrics:
  controller_lease_renew_interval_seconds:
    type: histogram
    help: Time from one renewal of a lease to the next, never across a new election.
    labels: [lease]
    # Narrow buckets around 2 s, then a bound just above each common period: 10, 15, 26, 30, 60 and 90 s.
    buckets: [0.6, 1.1, 1.6, 2.02, 2.05, 2.1, 2.25, 2.5, 3, 4, 5.2, 6.5, 8, 10.5, 13, 16, 20, 27, 32, 40, 50, 62, 75, 95, 120, 150, 190, 250]
    needs: '`ctrlog serve kube:leases`, or klog''s `-v=5`'
  controller_lease_renewals_total:
    type: counter
    help: Successful renewals of a lease.
    labels: [lease]
  controller_lease_last_renew_timestamp_seconds:
    type: gauge
    help: Timestamp of the last lease renewal. Cleared when the source stops leading.
    labels: [lease]
  controller_lease_renew_period_seconds:
    type: gauge
    help: The normal renew interval of this holder, as the lowest median of nine consecutive intervals.
    labels: [lease]
  controller_lease_longest_renew_interval_seconds:
    type: gauge
    help: Maximum renew interval of this holder. A maximum is retained for 3 minutes.
    labels: [lease]
  controller_lease_held:
    type: gauge
    help: 1 after acquiring or renewing a lease, 0 while waiting for it. Cleared when the source stops leading. From the lease watch, 1 while the lease has a holder.
    labels: [lease]
  controller_lease_acquisitions_total:
    type: counter
    help: Times the source became the leader.
    labels: [lease]
  controller_lease_acquire_duration_seconds:
    type: histogram
    help: Time from the first attempt to acquire a lease until its acquisition.
    labels: [lease]
    buckets: [0.1, 1, 5, 15, 20, 30, 60, 180, 600, 3600]
  controller_lease_errors_total:
    type: counter
    help: Failed reads and writes of a lease's lock.
    labels: [lease]
  controller_lease_request_failures_total:
    type: counter
    help: Failed lease requests, excluding 409 conflicts.
    labels: [lease]
  controller_lease_renew_failures_total:
    type: counter
    help: Times the leader failed to renew its lease before the deadline, excluding shutdowns.
    labels: [lease]
  controller_lease_losses_total:
    type: counter
    help: Times the application logged that it had lost its leadership.

rules:
  - name: lease-attempted
    match:
      - statement: '^attempting to acquire leader lease +(?<lease>[\w./:-]+)\.\.\.$'
      - message: '^Attempting to acquire leader lease\.\.\.$'
        fields: &lock {lock: '^(?<lease>[\w./:-]+)$'}
    # Operators quote another container's last lines in their status and events.
    unless: &quoted_log {text: '\.go:[0-9]+\] |^Event\(|^clusteroperator/'}
    reset: &leader_timers [lease-acquired, lease-renewed, lease-renew-failed, shutdown-begun]
    clear: &leader_gauges
      - controller_lease_last_renew_timestamp_seconds
      - controller_lease_renew_period_seconds
      - controller_lease_longest_renew_interval_seconds
      - controller_lease_held
    record:
      - {metric: controller_lease_held, value: 0}
    examples:
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          I0412 09:15:02.000000       1 leaderelection.go:175] attempting to acquire leader lease  shop/cart-lock...
        expect:
          controller_lease_last_renew_timestamp_seconds: 0
          controller_lease_held: 0

  # Releases 1.8 and 1.9 do not name the lease here.
  - name: lease-attempted-unnamed
    match:
      statement: '^attempting to acquire leader lease\.\.\.$'
    unless: *quoted_log
    reset: *leader_timers
    clear: *leader_gauges
    examples:
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:174] attempting to acquire leader lease...
          I0412 09:15:17.500000       1 leaderelection.go:184] successfully acquired lease shop/cart-lock
        expect:
          controller_lease_acquire_duration_seconds_sum{lease="shop/cart-lock"}: 17.5

  - name: lease-acquired
    match:
      - statement: '^suc?cessfully acquired lease (?<lease>[\w./:-]+)(?:\s|$)'
        # Other software has leases too.
        any: &from_kubernetes
          - &client_go {caller: 'leaderelection\.go'}
          - message: ' (?:lease|lock) [a-z0-9-]*/[\w.:-]+(?:\s|$)'
      - message: '^Successfully acquired lease$'
        fields: *lock
    unless: *quoted_log
    reset: [lease-renewed, lease-renew-failed, shutdown-begun]
    clear: *leader_gauges
    record:
      - metric: controller_lease_acquisitions_total
      - {metric: controller_lease_held, value: 1}
      - metric: controller_lease_acquire_duration_seconds
        value: {since: lease-attempted, by: [$lease]}
      - metric: controller_lease_acquire_duration_seconds
        value: {since: lease-attempted-unnamed}
    examples:
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:257] attempting to acquire leader lease shop/cart.shop.example...
          I0412 09:15:16.250000       1 leaderelection.go:271] successfully acquired lease shop/cart.shop.example
        expect:
          controller_lease_acquisitions_total{lease="shop/cart.shop.example"}: 1
          controller_lease_acquire_duration_seconds_sum: 16.25
          controller_lease_held: 1
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:258] "Attempting to acquire leader lease..." lock="shop/cart-lock"
          I0412 09:15:00.500000       1 leaderelection.go:272] "Successfully acquired lease" lock="shop/cart-lock"
        expect:
          controller_lease_acquire_duration_seconds_sum{lease="shop/cart-lock"}: 0.5
      - log: 'I0412 09:15:00.000000       1 leaderelection.go:188] sucessfully acquired lease shop/cart-lock'
        expect:
          controller_lease_acquisitions_total: 1
      - log: 'Worker 1 successfully acquired lease shard-000017'
      - log: 'I0412 09:15:00.000000       1 leaderelection.go:222] failed to acquire lease shop/cart-lock'

  - name: lease-renewed
    match:
      - statement: '^success?fully renewed lease (?<lease>[\w./:-]+)(?:\s|$)'
        any: *from_kubernetes
      - message: '^Successfully renewed lease$'
        fields: *lock
    record:
      - metric: controller_lease_renewals_total
      - {metric: controller_lease_held, value: 1}
      - {metric: controller_lease_last_renew_timestamp_seconds, value: time}
      - metric: controller_lease_renew_interval_seconds
        value: &interval {since: lease-renewed, by: [$lease]}
      - {metric: controller_lease_renew_period_seconds, value: *interval, keep: lowest_median}
      - {metric: controller_lease_longest_renew_interval_seconds, value: *interval, keep: peak}
    examples:
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:271] successfully acquired lease shop/cart-lock
          I0412 09:15:00.040000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          I0412 09:15:02.045000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          I0412 09:15:09.045000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          I0412 09:15:10.545000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
        expect:
          controller_lease_renewals_total{lease="shop/cart-lock"}: 4
          controller_lease_renew_interval_seconds_count: 3
          controller_lease_renew_interval_seconds_sum: 10.505
          controller_lease_renew_period_seconds: 2.005
      - log: '{"ts":1744449302500,"caller":"leaderelection/leaderelection.go:294","msg":"Successfully renewed lease","v":5,"lock":"shop/cart-lock"}'
        expect:
          controller_lease_last_renew_timestamp_seconds{lease="shop/cart-lock"}: 1744449302.5
      # Time spent as a standby is not a renew interval.
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:200] succesfully renewed lease shop/cart-lock
          I0412 09:20:00.000000       1 leaderelection.go:188] sucessfully acquired lease shop/cart-lock
          I0412 09:20:00.010000       1 leaderelection.go:200] succesfully renewed lease shop/cart-lock
        expect:
          controller_lease_renewals_total: 2
          controller_lease_renew_interval_seconds_count: 0
      - log: 'successfully renewed lease database/creds/shop/7f3a for 3600s'
      # The HTTP request of a renewal, which is also logged from -v=6.
      - log: 'I0412 09:15:00.000000       1 round_trippers.go:553] PUT https://192.0.2.1:443/apis/coordination.k8s.io/v1/namespaces/shop/leases/cart-lock 200 OK in 7 milliseconds'

  # Each of these messages starts a graceful shutdown.
  - name: shutdown-begun
    match:
      - message: '^Received SIGTERM or SIGINT signal'
      - message: '^Requested to terminate, exiting'
      # A coordinated election asks the leader to step down.
      - statement: '^(?:Lease|lock) is marked as ''end of term'''
      - statement: '^failed to renew lease .*context canceled$'
      - statement: '^(?:error retrieving resource lock|Failed to update lock).*context canceled'
      - message: '^(?:Failed to renew lease|Error retrieving lease lock|Failed to update (?:lease|lock))'
        fields: {err: 'context canceled$'}
    unless: *quoted_log
    examples:
      - log: |
          E0412 09:15:00.000000       1 leaderelection.go:332] error retrieving resource lock shop/cart-lock: Get "https://192.0.2.1/apis": context canceled
          I0412 09:15:00.000100       1 leaderelection.go:285] failed to renew lease shop/cart-lock: timed out waiting for the condition
        expect:
          controller_lease_errors_total: 0
          controller_lease_renew_failures_total: 0
      - log: |
          I0412 09:14:59.000000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          I0412 09:15:00.000000       1 server.go:251] Requested to terminate, exiting
          E0412 09:15:00.000100       1 server.go:254] "Leaderelection lost"
        expect:
          controller_lease_losses_total: 0
          controller_lease_last_renew_timestamp_seconds: 0
      - log: |
          I0412 09:15:02.000000       1 leaderelection.go:405] "Lease is marked as 'end of term'" lock="shop/cart-lock"
          I0412 09:15:12.000000       1 leaderelection.go:304] "Failed to renew lease" lock="shop/cart-lock" err="context deadline exceeded"
        expect:
          controller_lease_renew_failures_total: 0

  # Only release 1.4 needs this rule, to distinguish a standby's poll from a failure.
  - name: lease-held-by-another
    match:
      message: '\block is held by \S+ and has not yet expired$'
    examples:
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:295] lock is held by node-b and has not yet expired
          I0412 09:15:00.000100       1 leaderelection.go:185] failed to renew lease shop/cart-lock
        expect:
          controller_lease_renew_failures_total: 0

  - name: lease-error
    match: &lock_error
      - statement: '^error retrieving resource lock (?<lease>[\w./:-]+): '
        any: *from_kubernetes
      - statement: '^error initially creating (?:leader election record|endpoints): '
      # Locks other than leases can fail with the same message.
      - statement: '^Failed to (?:update|release) lock(?: optimis?tically)?: '
        any:
          - *client_go
          - message: 'leaderelection\.go|optimis?tically|coordination\.k8s\.io|/api/v1/namespaces/|Operation cannot be fulfilled'
          - {caller: '^$', after: {rule: lease-attempted}}
      - message: '^(?:Error retrieving lease lock|error retrieving resource lock|Error initially creating lease lock|Failed to (?:update|release) (?:lease|lock))'
        fields: *lock
      - {message: '^err: ', caller: 'leaderelection\.go', level: error}
    unless:
      - text: 'context canceled'
      - *quoted_log
    # Several messages omit the lease name, but the URL in their error may contain it.
    extract: &lease_in_url
      - text: '/namespaces/(?<in>[a-z0-9-]+)/(?:leases|configmaps|endpoints)/(?<named>[\w.:-]+)'
        set: {in_url: $in/$named}
    # Cilium writes klog's lines twice.
    once: &deduplicate {by: [$message, $lease, $err], within: 200ms, across: statements}
    record:
      - metric: controller_lease_errors_total
        labels: {lease: {from: [$lease, $in_url]}}
    examples:
      - log: |
          E0412 09:15:00.000000       1 leaderelection.go:448] error retrieving resource lock shop/cart-lock: etcdserver: request timed out
          E0412 09:15:01.000000       1 leaderelection.go:441] Failed to update lock optimistically: Put "https://192.0.2.1/apis/coordination.k8s.io/v1/namespaces/shop/leases/cart-lock?timeout=5s": EOF, falling back to slow path
          E0412 09:15:02.000000       1 leaderelection.go:452] "Error retrieving lease lock" err="context deadline exceeded" lock="shop/cart-lock"
          E0412 09:15:03.000000       1 leaderelection.go:466] "Error initially creating lease lock" err="EOF" lock="shop/cart-lock"
          E0412 09:15:04.000000       1 leaderelection.go:488] "Failed to update lease" err="EOF" lock="shop/cart-lock"
          I0412 09:15:05.000000       1 leaderelection.go:445] "Failed to update lease optimistically, falling back to slow path" lock="shop/cart-lock" err="EOF"
          E0412 09:15:06.000000       1 leaderelection.go:340] "Failed to release lease" err="EOF" lock="shop/cart-lock"
          E0412 09:15:07.000000       1 leaderelection.go:510] "Failed to update lock" err="EOF" lock="shop/cart-lock"
        expect:
          controller_lease_errors_total{lease="shop/cart-lock"}: 8
      - log: |
          E0412 09:15:00.000000       1 leaderelection.go:369] Failed to update lock: etcdserver: request timed out
          E0412 09:15:01.000000       1 leaderelection.go:429] Failed to update lock optimitically: EOF, falling back to slow path
          E0412 09:15:02.000000       1 leaderelection.go:334] error initially creating leader election record: EOF
          E0412 09:15:03.000000       1 leaderelection.go:261] error initially creating endpoints: EOF
          E0412 09:15:04.000000       1 leaderelection.go:301] Failed to release lock: resource name may not be empty
          E0412 09:15:05.000000       1 leaderelection.go:317] err: etcd cluster is unavailable
        expect:
          controller_lease_errors_total{lease=""}: 6
      - log: 'I0412 09:15:00.000000       1 leaderelection.go:360] "Lease is held by and has not yet expired" lock="shop/cart-lock" holder="node-b_7f3a"'
      - log: 'E0412 09:15:00.000000       1 store.go:40] err: disk is full'

  - name: lease-request-failed
    match: *lock_error
    unless:
      - text: 'context canceled|Operation cannot be fulfilled|already exists'
      - statement: '^Failed to release'
      - *quoted_log
    extract: *lease_in_url
    once: *deduplicate
    record:
      - metric: controller_lease_request_failures_total
        labels: {lease: {from: [$lease, $in_url]}}
    examples:
      - log: 'E0412 09:15:00.000000       1 leaderelection.go:448] error retrieving resource lock shop/cart-lock: etcdserver: request timed out'
        expect:
          controller_lease_request_failures_total{lease="shop/cart-lock"}: 1
      - log: 'E0412 09:15:01.000000       1 leaderelection.go:441] Failed to update lock optimistically: Operation cannot be fulfilled on leases.coordination.k8s.io "cart-lock": stale'

  - name: lease-renew-failed
    match:
      - statement: '^failed to renew lease (?<lease>[\w./:-]+): '
        any:
          - *client_go
          - message: 'lease [a-z0-9-]*/[\w.:-]+: (?:timed out waiting for the condition|context deadline exceeded|failed to tryAcquireOrRenew)'
      - message: '^Failed to renew lease$'
        fields: *lock
      # Before 1.8 there is no error text, and a standby in 1.4 logs the same message at every poll.
      - message: &without_error '^failed to renew lease (?<lease>[\w./:-]+)$'
        after: {rule: lease-acquired}
      - message: *without_error
        any: *client_go
        unless: {after: {rule: lease-held-by-another, within: 1s}}
    unless:
      - &shutting_down {after: {rule: shutdown-begun, within: 1m}}
      - *quoted_log
    record:
      - metric: controller_lease_renew_failures_total
    examples:
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:297] failed to renew lease shop/cart-lock: timed out waiting for the condition
          I0412 09:16:00.000000       1 leaderelection.go:299] "Failed to renew lease" lock="shop/cart-lock" err="context deadline exceeded"
          I0412 09:17:00.000000       1 leaderelection.go:207] failed to renew lease shop/cart-lock
          I0412 09:18:00.000000       1 leaderelection.go:231] failed to renew lease shop/cart-lock: etcdserver: request timed out
        expect:
          controller_lease_renew_failures_total{lease="shop/cart-lock"}: 4
      - log: 'level=error msg="failed to renew lease database/creds/shop/7f3a: permission denied"'
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:188] sucessfully acquired lease shop/cart-lock
          I0412 09:16:00.000000       1 leaderelection.go:295] lock is held by node-b and has not yet expired
          I0412 09:16:00.000100       1 leaderelection.go:207] failed to renew lease shop/cart-lock
        expect:
          controller_lease_renew_failures_total: 1
      - log: 'I0412 09:15:00.000000       1 leaderelection.go:297] failed to renew lease shop/cart-lock: context canceled'
      - log: 'I0412 09:15:00.000000       1 leaderelection.go:299] "Failed to renew lease" lock="shop/cart-lock" err="context canceled"'

  # The application logs the loss, not client-go. Some applications log the same message at shutdown.
  - name: lease-lost
    match:
      - error: &lost '(?i)(?:^|: |[\]>|] )leader ?election lost|^leader lost$|^stopped leading$'
        after: {rule: lease-renew-failed, within: 1m}
      - message: '(?i)\blost (?:master|leader|the lead|lease)|no longer (?:the |a )?lead|leader election lock lost|leadership lost|stopped (?:leading|being a leader)'
        after: {rule: lease-renew-failed, within: 5s}
      - {message: '^lost master$', level: fatal}
      # Other software elects leaders too, but only Kubernetes writes it as one word.
      - error: '(?i)(?:^|^\S+: |[\]>|] |manager: )leader ?election lost(?:$|[^/])'
        any:
          - format: klog
          - message: '^[Ll]eaderelection lost|(?i)\b(?:manager|operator|controller)\b'
          - logger: '^setup$'
          - after: {rule: lease-attempted}
          - after: {rule: lease-acquired}
          - after: {rule: lease-renewed}
        unless:
          - level: warning
          - message: 'after stop sequence was engaged'
          - *shutting_down
      # OpenShift and hive log this at every exit. After leading without a renew failure, it indicates a shutdown.
      - message: '^leader lost$|^leader election lost$'
        any: [*client_go, {after: {rule: lease-error, within: 1m}}]
        unless:
          - after: {rule: lease-acquired}
          - after: {rule: lease-renewed}
          - *shutting_down
    unless: *quoted_log
    once: {within: 5s}
    record:
      - metric: controller_lease_losses_total
    examples:
      - log: |
          F0412 09:15:00.000000       1 controllermanager.go:279] leaderelection lost
          E0412 09:16:00.000000       1 server.go:310] "Leaderelection lost"
          W0412 09:17:00.000000       1 leaderelection.go:85] leader election lost
          E0412 09:17:55.000000       1 leaderelection.go:369] Failed to update lock: EOF
          time="2025-04-12T09:18:00Z" level=info msg="leader lost"
        expect:
          controller_lease_losses_total: 4
      - log: |
          2025-04-12T09:15:02Z	ERROR	setup	problem running manager	{"error": "leader election lost"}
          Error: leader election lost
        expect:
          controller_lease_losses_total: 1
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:299] "Failed to renew lease" lock="shop/cart-lock" err="context deadline exceeded"
          E0412 09:15:00.000100       1 controllermanager.go:368] "leaderelection lost/stopped"
        expect:
          controller_lease_losses_total: 1
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:297] failed to renew lease shop/cart-lock: timed out waiting for the condition
          F0412 09:15:00.000100       1 leader_election.go:169] stopped leading
        expect:
          controller_lease_losses_total: 1
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:293] successfully renewed lease shop/operator-lock
          I0412 09:15:01.000000       1 status.go:20] pod cart-0 is terminated: Error: failed to renew lease shop/cart-lock: context deadline exceeded\nF0412 09:14:00.000000 1 main.go:30] leaderelection lost
          I0412 09:15:01.000000       1 event.go:285] Event(v1.ObjectReference{Kind:"Deployment"}): type: 'Normal' reason: 'StatusChanged' Degraded: leaderelection lost
        expect:
          controller_lease_losses_total: 0
          controller_lease_renew_failures_total: 0
          controller_lease_held: 1
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:297] failed to renew lease shop/cart-lock: context deadline exceeded
          I0412 09:15:00.000100       1 main.go:80] No longer the leader, so exiting
          F0412 09:25:00.000000       1 main.go:90] lost master
        expect:
          controller_lease_losses_total: 2
      - log: 'E0412 09:15:00.000100       1 controllermanager.go:368] "leaderelection lost/stopped"'
      - log: |
          I0412 09:00:00.000000       1 leaderelection.go:271] successfully acquired lease shop/cart-lock
          W0412 09:15:00.000000       1 leaderelection.go:85] leader election lost
      - log: |
          I0412 09:15:00.000000       1 cmd.go:128] Received SIGTERM or SIGINT signal, shutting down controller.
          W0412 09:15:00.100000       1 leaderelection.go:85] leader election lost
      - log: '2025-04-12T09:15:02Z	ERROR	error received after stop sequence was engaged	{"error": "leader election lost"}'

  # A lost or released lease is no longer renewed by this source. A message without a lease name applies to all leases.
  - name: lease-ended
    match:
      - statement: '^failed to renew lease (?<lease>[\w./:-]+)(?:: |$)'
      - message: '^Failed to renew lease$'
        fields: *lock
      - error: *lost
      - message: '^Requested to terminate, exiting|^Wait completed, proceeding to shutdown the manager$'
    unless: *quoted_log
    reset: [lease-acquired, lease-renewed]
    clear: *leader_gauges
    examples:
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          I0412 09:15:00.000000       1 leaderelection.go:293] successfully renewed lease shop/till-lock
          I0412 09:15:02.000000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          I0412 09:15:02.000000       1 leaderelection.go:293] successfully renewed lease shop/till-lock
          I0412 09:15:14.000000       1 leaderelection.go:297] failed to renew lease shop/cart-lock: context deadline exceeded
        expect:
          controller_lease_renew_period_seconds{lease="shop/cart-lock"}: 0
          controller_lease_renew_period_seconds{lease="shop/till-lock"}: 2
      - log: |
          I0412 09:15:00.000000       1 leaderelection.go:293] successfully renewed lease shop/cart-lock
          E0412 09:15:01.000000       1 controllermanager.go:368] "leaderelection lost/stopped"
        expect:
          controller_lease_last_renew_timestamp_seconds: 0

findings:
  - name: lease-lost
    title: Leadership was lost
    severity: critical
    metric: controller_lease_losses_total
    mark: true
    episode: {says: $source lost its leadership, many: $count leaders were lost}
  - name: lease-renew-failed
    title: The leader could not renew its lease
    severity: critical
    metric: controller_lease_renew_failures_total
    by: [lease]
    mark: true
    episode:
      <<: &stalled
        says: the lease $lease stalled
        many: $count leases stalled together
        points_to: its holder
        many_point_to: the API server or etcd
      # The default renew deadline.
      lead: 10s
  - name: leader-vanished
    title: A leader stopped without releasing its lease
    severity: warning
    metric: controller_lease_held
    of: takeovers
    # Excludes records from the lease watch, which are not a holder's log records.
    except: '"msg":"lease (?:listed|acquired|renewed|released)"'
    by: [lease]
    episode: &leader_stopped {says: the leader of $lease stopped without releasing it, many: the leaders of $count leases stopped without releasing them, points_to: its holder, lead: 15s}
  - name: holder-replaced
    title: A holder was replaced without releasing its lease
    severity: warning
    metric: controller_lease_holder_info
    of: takeovers
    by: [lease]
    episode: *leader_stopped
  - name: lease-renewals-stopped
    title: The lease was not renewed
    severity: warning
    metric: controller_lease_last_renew_timestamp_seconds
    of: silences
    # A graceful handover takes up to 3.2 periods.
    above_times: {factor: 3.5, gauge: controller_lease_renew_period_seconds}
    by: [lease]
    unless: [lease-renewal-late]
    episode: *stalled
  - name: lease-renewal-late
    title: A renewal took over twice the usual time
    severity: warning
    metric: controller_lease_renew_interval_seconds
    above_times: {factor: 2, gauge: controller_lease_renew_period_seconds}
    by: [lease]
    episode: *stalled
  - name: lease-requests-failed
    title: A request for the lease failed
    severity: warning
    metric: controller_lease_request_failures_total
    # A component may start before its RBAC role exists.
    except: 'forbidden|Unauthorized|"code":40'
    by: [lease]
    episode: {<<: *stalled, lead: 5s}
  - name: lease-errors
    title: The lease could not be read or written
    severity: warning
    metric: controller_lease_errors_total
    except: 'already exists'
    by: [lease]
    unless: [lease-requests-failed]
  - name: lease-gained-slowly
    title: The lease was acquired after a wait
    severity: info
    metric: controller_lease_acquire_duration_seconds
    above: 10s
    by: [lease]
  - name: lease-gained
    title: Leadership was acquired
    severity: info
    metric: controller_lease_acquisitions_total
    mark: true
  - name: lease-healthy
    title: The lease is healthy, with every renewal on time
    severity: ok
    metric: controller_lease_renew_interval_seconds
    by: [lease]
    at_least: 3
    unless: [lease-lost, lease-renew-failed, leader-vanished, lease-renewals-stopped, lease-renewal-late, lease-requests-failed, lease-errors]
