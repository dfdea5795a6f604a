description: Waits in client-go's rate limiter, and 429 responses from the API server.

metrics:
  controller_throttle_wait_seconds:
    type: histogram
    help: Time a request waited in the client's rate limiter.
    labels: [verb]
    buckets: [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60]
    needs: '`-v=3`, or `--vmodule=request=3`; below that the log has only a sample of the waits over 1 s'
  controller_server_throttles_total:
    type: counter
    help: Requests that the API server rejected with HTTP 429.

rules:
  - name: client-throttle
    match:
      - statement: '^Throttling request took (?<delay>[^ ,]+)(?:, request: (?<method>[A-Z]+):(?<URL>.*)|,?$)'
      - statement: '^Waited for (?<delay>[^ ,]+) due to client-side throttling(?:, not priority and fairness, request: (?<method>[A-Z]+):(?<URL>.*))?'
      # On a retry the wait is still in the client's rate limiter.
      - statement: '^Waited for (?<delay>[^ ,]+), retries: .* request: (?<method>[A-Z]+):(?<URL>.*)'
      # slog writes a duration as nanoseconds.
      - message: &structured '^Waited before sending request$'
        fields: {delay: '^(?<nanoseconds>[0-9]{7,})$'}
        any: &from_client_go [{fields: {verb: '^(?<method>[A-Z]+)$'}}, {fields: {reason: throttling}}]
        set: {delay: '${nanoseconds}ns'}
      - message: *structured
        fields: {delay: ''}
        any: *from_client_go
    # A wait over 1 s may be logged by two statements.
    once: {by: [$delay, $method, $URL], within: 1s}
    record:
      - {metric: controller_throttle_wait_seconds, value: $delay, labels: {verb: $method}}
    examples:
      - log: 'I0412 09:15:02.123456       1 request.go:655] Throttling request took 1m4.5s, request: GET:https://192.0.2.1/api'
        expect:
          controller_throttle_wait_seconds_sum{verb="GET"}: 64.5
      - log: |
          I0412 09:15:02.123456       1 request.go:629] Waited for 1.25s due to client-side throttling, not priority and fairness, request: PUT:https://192.0.2.1/api/v1/pods
          I0412 09:15:02.123470       1 request.go:697] Waited for 1.25s due to client-side throttling, not priority and fairness, request: PUT:https://192.0.2.1/api/v1/pods
        expect:
          controller_throttle_wait_seconds_count{verb="PUT"}: 1
      - log: 'I0412 09:15:02.123456       1 request.go:629] Waited for 250ms, retries: 1, retry-after: 1s - retry-reason: 503 - request: GET:https://192.0.2.1/api'
        expect:
          controller_throttle_wait_seconds_sum{verb="GET"}: 0.25
      - log: |
          I0412 09:15:02.123456       1 request.go:752] "Waited before sending request" delay="1.5s" reason="client-side throttling, not priority and fairness" verb="POST" URL="https://192.0.2.1/api/v1/pods"
          {"level":"info","ts":1744449312.1,"msg":"Waited before sending request","delay":2.5,"verb":"POST","URL":"https://192.0.2.1/api/v1/pods"}
          {"time":"2025-04-12T09:15:22Z","level":"INFO","msg":"Waited before sending request","delay":3000000000,"verb":"POST","URL":{"Host":"192.0.2.1"}}
        expect:
          controller_throttle_wait_seconds_sum{verb="POST"}: 7
      - log: 'E0412 09:15:02.123456       1 main.go:12] client rate limiter Wait returned an error: context deadline exceeded'
      - log: 'I0412 09:15:02.123456       1 main.go:12] Waited for 5s for the cache'

  # client-go synthesizes a Retry-After for a closed connection. It logs the reason after a client-side wait.
  - name: connection-retried
    match:
      - statement: '^Waited for \S+, retries: \d+, .*retry-reason: due to retryable error'
      - message: *structured
        fields: {reason: 'due to retryable error'}
    cancel: [server-throttle-retried]
    examples:
      - log: |
          I0412 09:15:02.000000       1 with_retry.go:234] "Got a Retry-After response" delay="1s" attempt=1 url="https://192.0.2.1/api/v1/pods"
          I0412 09:15:03.200000       1 request.go:683] "Waited before sending request" delay="200ms" reason="retries: 1, retry-after: 1s - retry-reason: due to retryable error, error: EOF" verb="GET" URL="https://192.0.2.1/api/v1/pods"
          I0412 09:15:03.300000       1 with_retry.go:234] "Got a Retry-After response" delay="1s" attempt=2 url="https://192.0.2.1/api/v1/pods"
          I0412 09:15:04.500000       1 request.go:629] Waited for 200ms, retries: 2, retry-after: 1s - retry-reason: due to retryable error, error: EOF - request: GET:https://192.0.2.1/api/v1/pods
        expect:
          controller_server_throttles_total: 0

  # client-go retries these requests automatically. It does not log the status, which in the remaining cases is 429.
  - name: server-throttle-retried
    match:
      - statement: '^Got a Retry-After \S+ response for attempt (?<attempt>\d+) to (?<url>\S+)'
      - message: '^Got a Retry-After response$'
        fields: {attempt: '', url: ''}
      - statement: '^Waited for \S+, retries: (?<attempt>\d+), .*retry-reason: due to server-side throttling.* request: [A-Z]+:(?<url>\S+)'
      - message: *structured
        fields: {reason: 'retries: (?<attempt>\d+), .*due to server-side throttling', URL: '(?<url>.*)'}
    unless: {after: {rule: connection-retried, within: 30s}}
    once: {by: [$url, $attempt], within: 1m, across: statements}
    delay: {for: 2s}
    record:
      - metric: controller_server_throttles_total
    examples:
      - log: |
          I0412 09:15:02.000000       1 with_retry.go:234] Got a Retry-After 1s response for attempt 1 to https://192.0.2.1/api/v1/pods
          I0412 09:15:03.200000       1 request.go:629] Waited for 200ms, retries: 1, retry-after: 1s - retry-reason: due to server-side throttling, FlowSchema UID: "9d1c" - request: GET:https://192.0.2.1/api/v1/pods
          I0412 09:15:03.300000       1 request.go:700] Got a Retry-After %!s(int=1) response for attempt 1 to https://192.0.2.1/api/v1/nodes
        expect:
          controller_server_throttles_total: 2
      - log: |
          {"level":"info","ts":1744449302.1,"msg":"Got a Retry-After 1s response for attempt 1 to https://192.0.2.1/api"}
          {"level":"info","ts":1744449303.1,"msg":"Got a Retry-After 1s response for attempt 2 to https://192.0.2.1/api"}
        expect:
          controller_server_throttles_total: 2
      - log: |
          I0412 09:15:02.000000       1 with_retry.go:234] "Got a Retry-After response" delay="1s" attempt=1 url="https://192.0.2.1/api/v1/pods"
          I0412 09:15:03.200000       1 request.go:683] "Waited before sending request" delay="200ms" reason="retries: 1, retry-after: 1s - retry-reason: due to server-side throttling, FlowSchema UID: \"9d1c\"" verb="GET" URL="https://192.0.2.1/api/v1/pods"
        expect:
          controller_server_throttles_total: 1
          controller_throttle_wait_seconds_sum: 0.2

  - name: server-throttle-failed
    match:
      - error: 'the server has received too many requests'
      # Any web service may return this message.
      - error: '(?:^|: )Too many requests(?:, please try again later|: )'
        any:
          - is: of-a-controller
          - error: '\*v[0-9]\w*\.[A-Z]|\.k8s\.io'
      - message: '^(?:Watch|\S+: watch of .+) returned 429 - backing off$'
    unless: {is: quoting-input}
    once: {within: 100ms, across: statements}
    record:
      - metric: controller_server_throttles_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 sync.go:40] cannot list: the server has received too many requests and has asked us to try again later (get pods)
          E0412 09:15:02.000100       1 controller.go:329] "Reconciler error" err="the server has received too many requests and has asked us to try again later (get pods)"
          E0412 09:15:03.000000       1 sync.go:40] cannot list: Too many requests: slow down
          I0412 09:15:04.000000       1 reflector.go:425] factory.go:160: watch of *v1.Pod returned 429 - backing off
          I0412 09:15:05.000000       1 reflector.go:425] "Watch returned 429 - backing off" reflector="factory.go:160" type="*v1.Pod"
        expect:
          controller_server_throttles_total: 4
      - log: 'E0412 09:15:02.000000       1 cloud.go:40] cannot describe instances: Throttling: Rate exceeded'

findings:
  - name: server-throttling
    title: The API server responded with HTTP 429 (too many requests)
    severity: warning
    metric: controller_server_throttles_total
    episode: {says: the API server shed load with 429s, explains: [client-throttled], at_least: 3, lasting: 5s}
  - name: client-throttling
    title: Requests waited over 1 s in the client's rate limiter
    severity: info
    metric: controller_throttle_wait_seconds
    above: 1s
