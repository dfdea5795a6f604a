description: Request times and timeouts of kube-apiserver and of extension API servers.

metrics:
  controller_apiserver_request_duration_seconds:
    type: histogram
    help: Request latency of an API server. Watches are excluded, because their latency is their lifetime.
    labels: [verb, code]
    buckets: [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60]
  controller_apiserver_timeouts_total:
    type: counter
    help: Requests that an API server aborted at their deadline.
    labels: [verb]

rules:
  - name: apiserver-request
    match:
      # JSON before 1.21 writes a duration as nanoseconds.
      - message: '^HTTP$'
        fields: {latency: '^(?<nanoseconds>[0-9]+)$', resp: &code '^[0-9]{1,3}$', verb: &verb '^[A-Z]+$', URI: ''}
        set: {latency: '${nanoseconds}ns'}
      - message: '^HTTP$'
        fields: {latency: '', resp: *code, verb: *verb, URI: ''}
      - message: '^verb="(?<verb>[A-Z]+)" URI="(?<URI>[^"]*)" latency=(?<latency>\S+) resp=(?<resp>[0-9]+)'
      - message: '^(?<verb>[A-Z]+) (?<URI>/\S*): \((?<latency>[^)]+)\) (?<resp>[0-9]{3})\b'
        caller: 'httplog\.go:|wrap\.go:|panics\.go:|handlers\.go:'
    # Before 1.22 a watch is logged as a GET. A request that follows a pod's log is also long-running.
    unless:
      - fields: {verb: '^WATCH'}
      - fields: {URI: &watch '[?&](?:watch|follow)=(?:true|1)|/v[0-9]\w*/watch/'}
      - message: *watch
    record:
      - metric: controller_apiserver_request_duration_seconds
        value: $latency
        labels: {code: $resp}
    examples:
      - log: |
          I0412 09:15:02.000000       1 httplog.go:132] "HTTP" verb="PUT" URI="/api/v1/namespaces/shop/pods/cart-0" latency="1s" userAgent="cartd/v1" apf_pl="global-default" resp=200
          I0412 09:15:03.000000       1 httplog.go:90] verb="PUT" URI="/api/v1/namespaces/shop/pods/cart-0" latency=2s resp=200 UserAgent="cartd/v1" srcIP="192.0.2.9:41234":
          I0412 09:15:04.000000       1 wrap.go:47] PUT /api/v1/namespaces/shop/endpoints/cart-lock: (4s) 409 [cartd/v1 (linux/amd64)/leader-election 192.0.2.9:41234]
        expect:
          controller_apiserver_request_duration_seconds_sum{verb="PUT",code="200"}: 3
          controller_apiserver_request_duration_seconds_sum{verb="PUT",code="409"}: 4
      - log: '{"ts":1744449302123.4,"msg":"HTTP","v":3,"verb":"GET","URI":"/api/v1/pods","latency":250000000,"resp":200}'
        expect:
          controller_apiserver_request_duration_seconds_sum: 0.25
      - log: |
          I0412 09:15:02.000000       1 httplog.go:132] "HTTP" verb="CONNECT" URI="/api/v1/namespaces/shop/pods/cart-0/log?follow=true" latency="9m" resp=200
          I0412 09:15:02.000000       1 httplog.go:132] "HTTP" verb="WATCH" URI="/api/v1/pods" latency="9m" resp=200
          I0412 09:15:02.000000       1 httplog.go:89] "HTTP" verb="GET" URI="/api/v1/pods?resourceVersion=7&watch=true" latency="9m" resp=200
          I0412 09:15:02.000000       1 wrap.go:47] GET /api/v1/watch/pods: (9m0s) 200 [cartd/v1 192.0.2.9:41234]
          I0412 09:15:02.000000       1 httplog.go:132] "HTTP" verb="CONNECT" URI="/api/v1/namespaces/shop/pods/cart-0/exec" latency="9m" hijacked=true

  - name: apiserver-timeout
    match:
      - message: '^Post-timeout activity$'
        fields: {method: '^(?<verb>[A-Z]+)$'}
      - error: '^post-timeout activity - time-elapsed: \S+, (?<verb>[A-Z]+) "/'
    record:
      - metric: controller_apiserver_timeouts_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 timeout.go:140] "Post-timeout activity" timeElapsed="2ms" method="PUT" path="/api/v1/namespaces/shop/pods/cart-0" result=null
          E0412 09:15:03.000000       1 timeout.go:142] post-timeout activity - time-elapsed: 2ms, PUT "/api/v1/namespaces/shop/pods/cart-0" result: <nil>
        expect:
          controller_apiserver_timeouts_total{verb="PUT"}: 2

findings:
  - name: apiserver-timeouts
    title: The API server timed out requests
    severity: warning
    metric: controller_apiserver_timeouts_total
    episode: {says: the API server timed out requests, points_to: the API server or etcd, at_least: 5}
  - name: server-errors
    title: The API server responded with server errors
    severity: info
    metric: controller_apiserver_request_duration_seconds
    where: {code: '^5'}
    # A 500 from a health probe means that the server is not ready.
    except: '/(?:readyz|healthz|livez)'
    by: [code]
  - name: requests-slow
    title: The API server took over 5 s to respond
    severity: warning
    metric: controller_apiserver_request_duration_seconds
    above: 5s
    by: [verb]
    episode: {says: the API server was slow to respond, points_to: the API server or etcd, at_least: 3}
