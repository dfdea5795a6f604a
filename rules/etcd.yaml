description: etcd's slow requests, slow syncs and elections, and the errors that its clients get.

metrics:
  controller_etcd_slow_operation_seconds:
    type: histogram
    help: Duration of etcd requests and disk syncs that were slow enough to be logged.
    labels: [operation]
    buckets: [0.25, 0.5, 1, 2.5, 5, 10, 30]
  controller_etcd_leader_changes_total:
    type: counter
    help: Leader changes observed by an etcd member, including the first leader after startup.
  controller_etcd_errors_total:
    type: counter
    help: Errors from etcd. The reason is timeout, no_leader, full, overloaded, unavailable, or canceled if the caller canceled the request.
    labels: [reason]

rules:
  - name: etcd-slow
    match:
      - {message: '^apply request took too long$', fields: {took: ''}, set: {operation: request}}
      - {message: '^(?:read-only range )?request .* took too long \((?<took>[^)]+)\) to execute', set: {operation: request}}
      - {message: '^apply entries took too long \[(?<took>\S+) for', set: {operation: request}}
      - {message: '^slow fdatasync$', fields: {took: ''}, set: {operation: sync}}
      - {message: '^sync duration of (?<took>\S+), expected less than', set: {operation: sync}}
    record:
      - {metric: controller_etcd_slow_operation_seconds, value: $took}
    examples:
      - log: |
          {"level":"warn","ts":"2025-04-12T09:15:02.000Z","msg":"apply request took too long","took":"1.5s","expected-duration":"100ms"}
          2025-04-12 09:15:03.000000 W | etcdserver: read-only range request "key:/registry/health" with result "size:6" took too long (500ms) to execute
          2025-04-12 09:15:04.000000 W | etcdserver: apply entries took too long [1s for 1 entries]
          {"level":"warn","ts":"2025-04-12T09:15:02.000Z","msg":"slow fdatasync","took":"2s","expected-duration":"1s"}
          2025-04-12 09:15:05.000000 W | wal: sync duration of 4s, expected less than 1s
        expect:
          controller_etcd_slow_operation_seconds_sum{operation="request"}: 3
          controller_etcd_slow_operation_seconds_sum{operation="sync"}: 6

  - name: etcd-leader-changed
    match:
      - message: '^raft\.node: [0-9a-f]+ (?:elected leader|changed leader from [0-9a-f]+ to) [0-9a-f]+ at term (?<term>[0-9]+)'
    record:
      - metric: controller_etcd_leader_changes_total
    examples:
      - log: 'raft2025/04/12 09:15:02 INFO: raft.node: 11aa elected leader 22bb at term 7'
        expect:
          controller_etcd_leader_changes_total: 1

  - name: etcd-error
    match:
      - {message: '^retrying of unary invoker failed$', fields: {error: 'code = (?:DeadlineExceeded|Unavailable|Canceled)|etcdserver: (?:request timed|too many)'}}
      - error: 'etcdserver: (?:request timed out|leader changed|no leader|no space|too many requests|mvcc: database space exceeded)|etcd cluster is unavailable'
        # etcd's slow-request record quotes the request's error.
        unless: {message: 'took too long'}
    unless: {is: quoting-input}
    extract:
      - {error: 'leader changed|no leader', set: {why: no_leader}}
      - {error: 'timed out|DeadlineExceeded', set: {why: timeout}}
      - {error: 'space exceeded|no space', set: {why: full}}
      - {error: 'too many requests', set: {why: overloaded}}
      - {error: 'code = Canceled', set: {why: canceled}}
    once: {by: [$why], within: 100ms, across: statements}
    record:
      - {metric: controller_etcd_errors_total, labels: {reason: {from: $why, default: unavailable}}}
    examples:
      - log: |
          {"level":"warn","ts":"2025-04-12T09:15:02.000Z","logger":"etcd-client","msg":"retrying of unary invoker failed","error":"rpc error: code = DeadlineExceeded desc = context deadline exceeded"}
          E0412 09:15:04.000000       1 status.go:71] apiserver received an error that is not an metav1.Status: etcdserver: leader changed
        expect:
          controller_etcd_errors_total{reason="timeout"}: 1
          controller_etcd_errors_total{reason="no_leader"}: 1
      - log: '{"level":"warn","ts":"2025-04-12T09:15:02.000Z","msg":"failed to apply request","error":"etcdserver: no space"}'
        expect:
          controller_etcd_errors_total{reason="full"}: 1
      - log: '{"level":"warn","ts":"2025-04-12T09:15:02.000Z","msg":"retrying of unary invoker failed","error":"rpc error: code = ResourceExhausted desc = trying to send message larger than max"}'
      - log: '{"level":"warn","ts":"2025-04-12T09:15:02.000Z","msg":"retrying of unary invoker failed","error":"rpc error: code = OutOfRange desc = etcdserver: mvcc: required revision has been compacted"}'

findings:
  - name: etcd-failing
    title: Requests to etcd failed
    severity: warning
    metric: controller_etcd_errors_total
    where: {reason: 'no_leader|full|overloaded|unavailable'}
    by: [reason]
    episode:
      says: etcd was failing ($reason)
      explains: &etcd_effects [lease-lost, lease-renew-failed, lease-renewals-stopped, lease-renewal-late, lease-requests-failed, apiserver-timeouts, requests-slow, client-requests-slow, client-errors, slow-traces, server-throttling, client-throttled]
  - name: etcd-timeouts
    title: Requests to etcd timed out
    severity: warning
    metric: controller_etcd_errors_total
    where: {reason: timeout}
    episode: {says: the API server's requests to etcd timed out, explains: *etcd_effects, lead: 5s}
  - name: etcd-slow
    title: etcd was slow
    severity: warning
    metric: controller_etcd_slow_operation_seconds
    above: 500ms
    by: [operation]
    episode: {says: etcd was slow to respond, explains: *etcd_effects, at_least: 5}
  # A client disconnect also causes this error, so it cannot open an episode.
  - name: etcd-requests-abandoned
    title: Requests were canceled while they waited for etcd
    severity: info
    metric: controller_etcd_errors_total
    where: {reason: canceled}
    episode: {says: the API server's requests were still waiting for etcd, explains: *etcd_effects, opens: false}
  - name: etcd-election
    title: etcd elected a leader
    severity: info
    metric: controller_etcd_leader_changes_total
    episode: {says: etcd was electing a leader, explains: *etcd_effects, opens: false}
