description: Requests that fail because the API server, a webhook or a cloud is not responding.

metrics:
  controller_apiserver_unreachable_total:
    type: counter
    help: Requests that failed to connect to an API server.
  controller_webhook_failures_total:
    type: counter
    help: Calls to an admission webhook, or to the conversion webhook of an API group, that failed. A denial is not counted as a failure.
    labels: [webhook]
    clean: {webhook: {if_no_name: other}}
  controller_cloud_throttles_total:
    type: counter
    help: Requests that aws, azure or google rejected for exceeding a rate limit.
    labels: [cloud]

rules:
  - name: apiserver-unreachable
    match:
      error: 'https?://[^ "]*/(?:apis?|version)\b[^ "]*"?: (?:dial tcp[^"]*(?:connection refused|no route to host|i/o timeout|network is unreachable|no such host)|net/http: TLS handshake timeout)'
      # Controllers also call other servers whose paths start with /api.
      any:
        error: '/apis/[a-z0-9.-]+/v[0-9]|/api/v1/(?:namespaces|nodes|pods|persistentvolume)|/(?:apis?|api/v1|version)\?timeout=|:6443/|[0-9\]]:443/|\*v[0-9]\w*\.[A-Z]'
    unless: [{is: quoting-input}, {error: 'failed calling webhook'}]
    extract: {error: '(?<verb>Get|Put|Post|Patch|Delete) \\*"?(?<url>http[^ "?\\]*)'}
    once: {by: [$verb, $url], within: 100ms, across: statements}
    record:
      - metric: controller_apiserver_unreachable_total
    examples:
      - log: |
          W0412 09:15:02.000000       1 reflector.go:539] failed to list *v1.Pod: Get "https://192.0.2.1:443/api/v1/pods": dial tcp 192.0.2.1:443: connect: connection refused
          E0412 09:15:02.000000       1 reflector.go:147] Failed to watch *v1.Pod: Get "https://192.0.2.1:443/api/v1/pods": dial tcp 192.0.2.1:443: connect: connection refused
          E0412 09:15:02.010000       1 leaderelection.go:332] error retrieving resource lock shop/cart: Get "https://api.example/apis/coordination.k8s.io/v1/namespaces/shop/leases/cart": net/http: TLS handshake timeout
          level=error msg="Get http://proxy.example/clusters/east/api/v1/nodes: dial tcp: lookup proxy.example: no such host"
        expect:
          controller_apiserver_unreachable_total: 3
      - log: '{"level":"error","msg":"Reconciler error","controller":"board","error":"Get \"https://boards.example/api/v1/folders\": dial tcp 192.0.2.9:443: connect: connection refused"}'
      - log: 'level=error msg="Get https://pay.example/api/charges: dial tcp: connection refused"'

  - name: webhook-failed
    match:
      - error: 'failed calling (?:admission )?webhook \\*"(?<webhook>[a-z0-9.-]+)'
      - error: 'conversion webhook for (?<group>[a-z0-9.-]+)/\S+ Kind=\w+ failed'
        set: {webhook: $group}
    unless: {is: quoting-input}
    extract: {error: '://(?<host>[^/ ]+)'}
    once: {by: [$webhook], by_if_present: $host, within: 200ms, across: statements}
    record:
      - metric: controller_webhook_failures_total
    examples:
      - log: |
          W0412 09:15:02.000000       1 dispatcher.go:210] Failed calling webhook, failing open check.shop.example: failed calling webhook "check.shop.example": timeout
          E0412 09:15:02.000000       1 dispatcher.go:214] failed calling webhook "check.shop.example": timeout
          E0412 09:15:04.000000       1 cacher.go:470] conversion webhook for shop.example/v1, Kind=Cart failed: timeout
        expect:
          controller_webhook_failures_total{webhook="check.shop.example"}: 1
          controller_webhook_failures_total{webhook="shop.example"}: 1
      - log: |
          E0412 09:15:02.000000       1 dispatcher.go:214] failed calling webhook "check.shop.example": Post "https://check.east.svc/": timeout
          W0412 09:15:02.002000       1 dispatcher.go:210] Failed calling webhook, failing open check.shop.example: failed calling webhook "check.shop.example": Post "https://check.west.svc/": timeout
        expect:
          controller_webhook_failures_total: 2
      - log: 'E0412 09:15:02.000000       1 sync.go:12] admission webhook "check.shop.example" denied the request'

  # Azure SDK errors span several lines, which klog writes without a header.
  - name: azure-request-failed
    match: {message: ' https://management\.\S+$', format: klog}

  - name: cloud-throttled
    match:
      - error: 'RequestLimitExceeded|Throttling(?:Exception)?: Rate exceeded|api error Throttling'
        any: &from_controller [{is: of-a-controller}, {logger: controller}]
        set: {cloud: aws}
      - error: 'azure cloud provider throttled|RequestsThrottled|HTTPStatusCode: 429|autorest/azure: Service returned an error\. Status=429|RESPONSE 429: |ERROR CODE: (?:TooManyRequests|OperationNotAllowed.*too many requests)'
        any: *from_controller
        set: {cloud: azure}
      - {message: '^RESPONSE 429: ', after: {rule: azure-request-failed, within: 1s}, set: {cloud: azure}}
      - error: 'googleapi: Error (?:403|429): .*(?:[Rr]ateLimitExceeded|Rate Limit Exceeded|per minute|RATE_LIMIT_EXCEEDED)'
        any: *from_controller
        set: {cloud: google}
    unless: {is: quoting-input}
    once: {by: [$cloud], within: 100ms, across: statements}
    record:
      - metric: controller_cloud_throttles_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 nodes.go:40] cannot list instances: RequestLimitExceeded: Request limit exceeded.
          E0412 09:15:02.000000       1 disks.go:40] Retriable: true, RetryAfter: 5s, HTTPStatusCode: 429
          E0412 09:15:02.000000       1 groups.go:40] googleapi: Error 403: Rate Limit Exceeded, rateLimitExceeded
        expect:
          controller_cloud_throttles_total: 3
          controller_cloud_throttles_total{cloud="azure"}: 1
      - log: |
          E0412 09:15:02.000000       1 groups.go:40] cannot list: autorest/azure: Service returned an error. Status=429 Code="OperationNotAllowed"
          E0412 09:15:04.000000       1 groups.go:40] cannot list: GET https://management.azure.com/subscriptions/1/groups
          ----------
          RESPONSE 429: 429 Too Many Requests
          ERROR CODE: ResourceRequestsThrottled
        expect:
          controller_cloud_throttles_total{cloud="azure"}: 2
      - log: 'level=error msg="upload failed" error="Throttling: Rate exceeded"'

findings:
  - name: apiserver-unreachable
    title: An API server could not be reached
    severity: warning
    metric: controller_apiserver_unreachable_total
    episode: {says: an API server could not be reached, explains: [lease-lost, lease-renew-failed, lease-renewals-stopped, lease-renewal-late, lease-requests-failed], at_least: 3, lasting: 5s}
  - name: webhooks-failing
    title: Calls to a webhook failed
    severity: warning
    metric: controller_webhook_failures_total
    by: [webhook]
    episode: {says: the webhook $webhook was failing, many: $count webhooks were failing, explains: [client-errors], at_least: 3, lasting: 10s}
  - name: cloud-throttling
    title: A cloud throttled requests
    severity: warning
    metric: controller_cloud_throttles_total
    by: [cloud]
    episode: {says: $cloud throttled the requests of $source, explains: [volumes-slow], at_least: 5}
