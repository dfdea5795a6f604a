description: The API server's audit log, for every client's requests and conflicts. It turns on lease-watch, for the lease renewals.

metrics:
  controller_api_requests_total:
    type: counter
    help: Requests that the API server completed, from its audit log.
    labels: [client, verb, resource, code]
    # Clients can be short-lived. This is longer than the range of any alert on these metrics.
    expire: &idle_timeout 1h
    keep_on_overflow: [code]
    clean:
      client: &client {if_no_name: other, default: other}
      # A request for a nonexistent resource can contain an arbitrary name.
      resource: &resource {trim_suffix: ., if_no_name: other}
      verb: &verb {if_no_name: other}
  controller_api_request_duration_seconds:
    type: histogram
    help: Time from the API server's receipt of a request to the end of its response. Watches and streams to pods are excluded.
    labels: [client, verb]
    expire: *idle_timeout
    keep_on_overflow: [verb]
    buckets: [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60]
    clean: {client: *client, verb: *verb}
  controller_api_conflicts_total:
    type: counter
    help: Writes that the API server rejected with a conflict because the object had changed.
    labels: [client, resource]
    expire: *idle_timeout
    clean: &by_resource {client: *client, resource: *resource}
  controller_api_deprecated_requests_total:
    type: counter
    help: Requests that used a deprecated API.
    labels: [client, resource]
    expire: *idle_timeout
    clean: *by_resource
  controller_api_repeated_writes_total:
    type: counter
    help: Updates and patches of one object by one client in excess of 30 per minute. Leases are excluded.
    labels: [client, resource]
    expire: *idle_timeout
    clean: *by_resource

rules:
  - name: audit-request
    match: {format: audit, fields: {stage: &response_complete '^ResponseComplete$', requestReceivedTimestamp: ''}}
    unless:
      - fields: &watch {verb: '^watch$'}
      - fields: &stream {objectRef.subresource: '^(?:attach|exec|log|portforward|proxy)$'}
    # User names never become label values, nor do node and token names, which follow a second colon.
    extract: &extract_client
      - fields: {user.username: '^system:serviceaccount:(?<in>[^:]+):(?<account>[^:]+)$'}
        set: {client: $in/$account}
      - fields: {user.username: '^(?<client>(?:system|eks):[a-z-]+|aksService$|hcpService$|kubelet$)'}
    record:
      - &count_request
        metric: controller_api_requests_total
        labels:
          resource: &group_resource '${objectRef.resource}.${objectRef.apiGroup}'
          code: $responseStatus.code
      - {metric: controller_api_request_duration_seconds, value: time - $requestReceivedTimestamp}
    examples:
      - log: '{"auditID":"a1","stage":"ResponseComplete","verb":"list","user":{"username":"system:kube-scheduler"},"requestReceivedTimestamp":"2025-04-12T09:15:00.100000Z","stageTimestamp":"2025-04-12T09:15:00.105000Z"}'
        expect:
          controller_api_request_duration_seconds_sum{client="system:kube-scheduler"}: 0.005
          controller_api_request_duration_seconds_bucket{le="0.005"}: 1
          controller_api_requests_total{verb="list"}: 1

  - name: audit-request-untimed
    match:
      - {format: audit, fields: {<<: *watch, stage: *response_complete}}
      - {format: audit, fields: {<<: *stream, stage: *response_complete}}
      - {format: audit, fields: {stage: *response_complete}, unless: {fields: {requestReceivedTimestamp: ''}}}
    extract: *extract_client
    record: [*count_request]
    examples:
      - log: |
          {"auditID":"a1","stage":"ResponseStarted","verb":"watch","user":{"username":"system:serviceaccount:shop:cart"},"objectRef":{"resource":"pods"},"responseStatus":{"code":403},"stageTimestamp":"2025-04-12T09:15:00.000000Z"}
          {"auditID":"a1","stage":"ResponseComplete","verb":"watch","user":{"username":"system:serviceaccount:shop:cart"},"objectRef":{"resource":"pods"},"responseStatus":{"code":403},"stageTimestamp":"2025-04-12T09:15:00.000100Z"}
          {"auditID":"a2","stage":"ResponseComplete","verb":"get","user":{"username":"system:node:node-a"},"objectRef":{"resource":"deployments","apiGroup":"apps"},"responseStatus":{"code":200},"stageTimestamp":"2025-04-12T09:15:01.000000Z"}
          {"auditID":"a4","stage":"ResponseComplete","verb":"create","objectRef":{"resource":"pods","subresource":"exec"},"responseStatus":{"code":101},"requestReceivedTimestamp":"2025-04-12T09:10:00.000000Z","stageTimestamp":"2025-04-12T09:15:01.500000Z"}
          {"auditID":"a3","stage":"ResponseComplete","verb":"get","user":{"username":"bob@shop.example"},"responseStatus":{"code":200},"stageTimestamp":"2025-04-12T09:15:02.000000Z"}
        expect:
          controller_api_requests_total{client="shop/cart",verb="watch",resource="pods",code="403"}: 1
          controller_api_requests_total{client="system:node",resource="deployments.apps"}: 1
          controller_api_requests_total{client="other",resource=""}: 1
          controller_api_requests_total{code="101"}: 1
          controller_api_request_duration_seconds_count: 0

  - name: audit-conflict
    match: {format: audit, fields: {responseStatus.reason: '^Conflict$', stage: *response_complete}}
    extract: *extract_client
    object: &object $objectRef.namespace/$objectRef.name
    record:
      - {metric: controller_api_conflicts_total, labels: {resource: *group_resource}}
    examples:
      - log: |
          {"auditID":"a1","stage":"ResponseComplete","verb":"update","objectRef":{"resource":"pods"},"responseStatus":{"message":"Operation cannot be fulfilled on pods \"cart-0\": stale","reason":"Conflict","code":409},"stageTimestamp":"2025-04-12T09:15:00.000000Z"}
          {"auditID":"a2","stage":"ResponseComplete","verb":"create","objectRef":{"resource":"pods"},"responseStatus":{"reason":"AlreadyExists","code":409},"stageTimestamp":"2025-04-12T09:15:00.000000Z"}
        expect:
          controller_api_conflicts_total{resource="pods"}: 1

  - name: audit-deprecated
    match: {format: audit, fields: {annotations.k8s.io/deprecated: '^true$', stage: *response_complete}}
    extract: *extract_client
    record:
      - {metric: controller_api_deprecated_requests_total, labels: {resource: *group_resource}}
    examples:
      - log: '{"auditID":"a1","stage":"ResponseComplete","verb":"list","objectRef":{"resource":"endpoints"},"stageTimestamp":"2025-04-12T09:15:00.000000Z","annotations":{"k8s.io/deprecated":"true"}}'
        expect:
          controller_api_deprecated_requests_total{resource="endpoints"}: 1

  - name: audit-write-repeated
    match: {format: audit, fields: {verb: '^(?:update|patch)$', stage: *response_complete}}
    unless:
      - fields: {objectRef.resource: '^leases$'}
      # Older locks are ConfigMaps and Endpoints.
      - fields: {userAgent: '/leader-election$'}
    extract: *extract_client
    over: {count: 30, within: 1m, by: [$user.username, $objectRef.resource, $objectRef.apiGroup, *object]}
    object: *object
    record:
      - {metric: controller_api_repeated_writes_total, labels: {resource: *group_resource}}
    examples:
      - log: '{"auditID":"a1","stage":"ResponseComplete","verb":"patch","objectRef":{"resource":"pods","name":"cart-0"},"stageTimestamp":"2025-04-12T09:15:00.000000Z"}'

  # The API server annotates a request with a latency breakdown if it took over 500 ms.
  - name: audit-etcd-slow
    match:
      format: audit
      fields: {annotations.apiserver.latency.k8s.io/etcd: '(?<took>.+)', stage: *response_complete}
      when: $took > 500ms
    record:
      - {metric: controller_etcd_slow_operation_seconds, value: $took, labels: {operation: request}}
    examples:
      - log: '{"auditID":"a1","stage":"ResponseComplete","verb":"get","stageTimestamp":"2025-04-12T09:15:00.000000Z","annotations":{"apiserver.latency.k8s.io/etcd":"4.5s"}}'
        expect:
          controller_etcd_slow_operation_seconds_sum: 4.5

findings:
  - name: client-hot-loop
    title: A client wrote one object over 30 times a minute
    severity: warning
    metric: controller_api_repeated_writes_total
    of: objects
    at_least: 5
    by: [client, resource]
    episode: {says: $client wrote $resource $object in a hot loop, many: $count objects were written in hot loops, explains: [client-conflicts], at_least: 5}
  - name: client-denied
    title: RBAC denied a client
    severity: warning
    metric: controller_api_requests_total
    where: {code: '403', client: '/|^system:[^a]'}
    except: '"authorization.k8s.io/decision": ?"allow"'
    by: [client, verb, resource]
    episode: {says: RBAC denied $client permission to $verb $resource, many: 'RBAC denied $count kinds of request, first that of $client to $verb $resource', explains: [], at_least: 4, lasting: 10s}
  - name: client-denied-lease
    title: RBAC denied a client access to its lease
    severity: warning
    metric: controller_api_requests_total
    where: {code: '403', client: '/|^system:[^a]', resource: '^leases\.'}
    by: [client]
    episode: {says: RBAC denied $client access to its lease, many: RBAC denied $count clients access to their leases, explains: [lease-lost, lease-renew-failed, lease-renewals-stopped, lease-renewal-late], opens: false}
  - name: client-throttled
    title: The API server rejected a client's requests with HTTP 429
    severity: warning
    metric: controller_api_requests_total
    where: {code: '429'}
    # A disruption budget also rejects an eviction with 429.
    except: '"subresource": ?"eviction"'
    by: [client]
    episode: {says: 'the API server shed the load of $client with 429s', many: the API server shed the load of $count clients with 429s, explains: [], at_least: 20}
  - name: client-conflicts
    title: A client's writes kept conflicting
    severity: warning
    metric: controller_api_conflicts_total
    by: [client, resource]
    at_least: 20
    episode: {says: the writes of $client conflicted, opens: false}
  - name: client-errors
    title: The API server failed a client's requests
    severity: warning
    metric: controller_api_requests_total
    where: {code: '^5', resource: .}
    except: '"verb": ?"watch"'
    by: [code]
    episode: {says: the API server failed requests, points_to: the API server or etcd, at_least: 10, lasting: 5s}
  - name: client-requests-slow
    title: The API server took over 3 s to respond
    severity: warning
    metric: controller_api_request_duration_seconds
    above: 3s
    # Only single-object requests, since the latency of a list depends on its size.
    where: {verb: '^(?:get|update|patch)$'}
    episode: {says: the API server was slow to respond, points_to: the API server or etcd, at_least: 3}
  - name: client-deprecated-apis
    title: A client uses a deprecated API
    severity: info
    metric: controller_api_deprecated_requests_total
    by: [client, resource]
