description: Failed lists and watches of client-go's reflectors, and the time caches take to sync.

metrics:
  controller_watch_errors_total:
    type: counter
    help: Lists and watches that failed or ended with an error. The reason is expired, which is harmless, forbidden, unauthorized, not_found, throttled, connection or other.
    labels: [kind, reason]

rules:
  - name: watch-failed
    match:
      - error: '(?:^|[\]>|] )(?:(?<reflector>\S+): )?(?:Failed to watch|[Ff]ailed to list) (?:<nil>|(?:\*\w+\.|\S*, (?:Kind|Resource)=)(?<kind>\w+)): (?:.*?://[^/ ]+(?<path>/[^?" ]*))?'
        caller: 'reflector\.go|runtime\.go|klog\.go|^$'
        unless: {message: 'Reconciler error'}
      - statement: '^(?:(?<reflector>\S+): )?[Ww]atch (?:of|for) (?:<nil>|(?:\*\w+\.|\S*, (?:Kind|Resource)=)(?<kind>\w+)) (?:ended with: |closed with: |closed with unexpected EOF)'
      - message: '^(?:Failed to watch|Warning: watch ended with error|Watch closed|Watch closed with unexpected EOF|watch-list failed - backing off|Watch failed - backing off)$'
        fields: {type: '[.=](?<kind>\w+)$|<nil>'}
      # Istio's watch error handler.
      - message: '^watch error in cluster \S*: (?:failed to list (?:\*\w+\.|\S*, (?:Kind|Resource)=)(?<kind>\w+): (?:.*?://[^/ ]+(?<path>/[^?" ]*))?)?'
      # The messages of fabric8 and kopf.
      - error: 'io\.fabric8\.kubernetes\.client\.WatcherException|[lL]istSyncAndWatch failed for '
        unless: {is: quoting-input}
      - {message: 'Exec Failure', any: [{text: WatchConnectionManager}, {logger: 'Watch\w*Manager'}]}
      - message: '^Request attempt #\S+ failed; .*: GET \S+[?&]watch=true'
      - {message: '^Watcher for \S+ has failed: ', logger: '^kopf'}
      # kube-rs does not log these errors itself. The application logs them in one of two formats.
      - error: 'failed to perform initial object list|failed to start watching object|error returned by apiserver during watch|watch stream failed: |(?:InitialListFailed|WatchStartFailed|WatchFailed)(?:\(| \{ source: )(?:Api|Hyper|Service|ReadEvents|Auth|Serde)|WatchError\(ErrorResponse'
        unless: {is: quoting-input}
    extract:
      - text: 'too old|has been compacted|outdated and cleared|\bExpired\b'
        set: {cause: expired}
      - text: '[Ff]orbidden|" cannot (?:list|watch) '
        set: {cause: forbidden}
      - text: 'Unauthorized|provide credentials'
        set: {cause: unauthorized}
      - text: 'could not find the requested resource|404 Not Found|\bcode: 404'
        set: {cause: not_found}
      - text: '[Tt]oo [Mm]any [Rr]equests|storage is \(re\)initializing'
        set: {cause: throttled}
      - text: '\b[Cc]onnection|dial tcp|EOF|[Tt]imeout|deadline exceeded|no route to host|very short watch'
        unless: {text: 'Timeout: Too large resource version'}
        set: {cause: connection}
    # From 1.23 to 1.32 a failed list is logged as a warning and again as an error.
    once: {by: [$kind, $path], by_if_present: $reflector, within: 1s, across: statements}
    record:
      - metric: controller_watch_errors_total
        labels: {reason: {from: $cause, default: other}}
    examples:
      - log: |
          W0412 09:15:02.000000       1 reflector.go:539] factory.go:160: failed to list *v1.Pod: Get "https://192.0.2.1/api": dial tcp: connection refused
          E0412 09:15:02.000100       1 reflector.go:147] factory.go:160: Failed to watch *v1.Pod: failed to list *v1.Pod: Get "https://192.0.2.1/api": dial tcp: connection refused
          W0412 09:15:04.000000       1 reflector.go:561] factory.go:160: failed to list *v1.Pod: Unauthorized
          E0412 09:15:04.000100       1 reflector.go:158] "Unhandled Error" err="factory.go:160: Failed to watch *v1.Pod: failed to list *v1.Pod: Unauthorized" logger="UnhandledError"
          E0412 09:15:06.000000       1 reflector.go:205] "Failed to watch" err="failed to list *v1.Pod: pods is forbidden" logger="UnhandledError" reflector="factory.go:160" type="*v1.Pod"
          E0412 09:15:08.000000       1 reflector.go:125] factory.go:160: Failed to list shop.example/v1, Kind=Cart: the server could not find the requested resource
          E0412 09:15:10.000000       1 reflector.go:383] factory.go:160: Failed to watch *v1.Pod: unknown
        expect:
          controller_watch_errors_total{kind="Pod",reason="connection"}: 1
          controller_watch_errors_total{kind="Pod",reason="unauthorized"}: 1
          controller_watch_errors_total{kind="Pod",reason="forbidden"}: 1
          controller_watch_errors_total{kind="Cart",reason="not_found"}: 1
          controller_watch_errors_total{kind="Pod",reason="other"}: 1
          controller_watch_errors_total: 5
      - log: |
          W0412 09:15:02.000000       1 reflector.go:302] factory.go:160: watch of *v1.Pod ended with: too old resource version: 10 (20)
          W0412 09:15:04.000000       1 reflector.go:330] collector.go:758: watch of <nil> ended with: 401: The event in requested index is outdated and cleared
          I0412 09:15:06.000000       1 reflector.go:404] factory.go:160: watch of *v1.Pod closed with: too old resource version: 10 (20)
          I0412 09:15:08.000000       1 reflector.go:556] "Watch closed" reflector="factory.go:160" type="*v1.Pod" err="too old resource version: 10 (20)"
          I0412 09:15:10.000000       1 reflector.go:568] "Warning: watch ended with error" reflector="factory.go:160" type="*v1.Pod" err="very short watch: closed at once"
          I0412 09:15:12.000000       1 reflector.go:140] factory.go:160: Watch for *v1.Pod closed with unexpected EOF: unexpected EOF
          I0412 09:15:14.000000       1 reflector.go:203] "Watch closed with unexpected EOF" reflector="factory.go:160" type="*v1.Pod" err="unexpected EOF"
        expect:
          controller_watch_errors_total{reason="expired"}: 4
          controller_watch_errors_total{kind="Pod",reason="connection"}: 3
      - log: |
          level=error ts=2025-04-12T09:15:02.000Z caller=klog.go:116 msg="reflector.go:169: Failed to watch *v1.Pod: unknown (get pods)"
          level=warning msg="nodes.go:808: watch of *v1.Node ended with: too old resource version: 10 (20)"
          level=warning msg="routes.go:94: watch of *v1.Node ended with: too old resource version: 10 (20)"
        expect:
          controller_watch_errors_total{kind="Pod"}: 1
          controller_watch_errors_total{kind="Node"}: 2
      - log: |
          I0412 09:15:02.000000       1 reflector.go:724] "watch-list failed - backing off" reflector="factory.go:161" type="*v1.Pod" err="dial tcp 192.0.2.1:443: connect: connection refused"
          09:15:04.000 [OkHttp dispatcher] ERROR org.example.CartWatch - The watch closed
          io.fabric8.kubernetes.client.WatcherException: too old resource version: 10 (20)
          	at io.fabric8.kubernetes.client.dsl.internal.AbstractWatchManager.onStatus(AbstractWatchManager.java:300)
          Caused by: io.fabric8.kubernetes.client.WatcherException: too old resource version: 10 (20)
        expect:
          controller_watch_errors_total{kind="Pod",reason="connection"}: 1
          controller_watch_errors_total{reason="expired"}: 1
      - log: '2025-04-12 09:15:06,000 [OkHttp dispatcher] WARN  io.fabric8.kubernetes.client.dsl.internal.WatchConnectionManager - Exec Failure: HTTP 403, Status: 403 - Forbidden'
        expect:
          controller_watch_errors_total{reason="forbidden"}: 1
      - log: '[2025-04-12 09:15:08,000] kopf._cogs.clients.w [ERROR   ] Request attempt #1/9 failed; will retry: GET https://192.0.2.1/api/v1/pods?watch=true -> ConnectionRefusedError(111)'
        expect:
          controller_watch_errors_total{reason="connection"}: 1
      - log: '[2025-04-12 09:15:08,000] kopf._core.reactor.o [ERROR   ] Watcher for carts.v1.shop.example@none has failed: carts is forbidden'
        expect:
          controller_watch_errors_total{reason="forbidden"}: 1
      - log: '2025-04-12T09:15:10.000000Z  WARN cart: watcher failed: error returned by apiserver during watch: too old resource version: 10 (20): Expired'
        expect:
          controller_watch_errors_total{reason="expired"}: 1
      - log: '2025-04-12T09:15:10.000000Z  WARN cart: failed to perform initial object list: Api(ErrorResponse { message: "no page", code: 404 })'
        expect:
          controller_watch_errors_total{reason="not_found"}: 1
      - log: |
          2025-04-12T09:15:02.000000Z	error	watch error in cluster east: failed to list *v1.Secret: Unauthorized
          2025-04-12T09:15:04.000000Z	error	watch error in cluster east: failed to list *v1.Pod: Timeout: Too large resource version: 20, current: 10
        expect:
          controller_watch_errors_total{kind="Secret",reason="unauthorized"}: 1
          controller_watch_errors_total{kind="Pod",reason="other"}: 1
      - log: 'E0412 09:15:02.000000       1 dynamic_cafile_content.go:166] "Failed to watch CA file, will retry later" err="no such file"'
      - log: 'I0412 09:15:02.000000       1 reflector.go:405] factory.go:160: Watch close - *v1.Pod total 3 items received'
      - log: 'E0412 09:15:02.000000       1 reflector.go:422] "The watchlist request ended with an error, falling back to the standard LIST/WATCH semantics" err="disabled"'

  - name: cache-sync-started
    match:
      statement: '^Waiting for caches to sync(?: for (?<controller>[\w ./:*-]+))?$'

  - name: cache-sync-finished
    match:
      statement: '^Caches are synced(?: for (?<controller>[\w ./:*-]+))?$'
      any: [{format: klog}, {caller: 'shared_informer\.go'}]
    record:
      - metric: controller_cache_sync_duration_seconds
        value: {since: cache-sync-started, by: [$controller, $logger]}
        labels: {controller: {from: [$controller, $logger]}}
    examples:
      - log: |
          I0412 09:15:02.000000       1 controller_utils.go:1019] Waiting for caches to sync for GC controller
          I0412 09:15:02.000000       1 shared_informer.go:240] Waiting for caches to sync for stateful set
          I0412 09:15:02.100000       1 controller_utils.go:1026] Caches are synced for GC controller
          I0412 09:15:04.000000       1 shared_informer.go:247] Caches are synced for stateful set
          I0412 09:15:05.000000       1 shared_informer.go:349] "Waiting for caches to sync" controller="stateful set"
          I0412 09:15:08.000000       1 shared_informer.go:356] "Caches are synced" controller="stateful set"
          I0412 09:15:09.000000       1 shared_informer.go:370] "Waiting for caches to sync" logger="job-controller"
          I0412 09:15:13.000000       1 shared_informer.go:377] "Caches are synced" logger="job-controller"
        expect:
          controller_cache_sync_duration_seconds_sum{controller="gc"}: 0.1
          controller_cache_sync_duration_seconds_sum{controller="statefulset"}: 5
          controller_cache_sync_duration_seconds_sum{controller="job"}: 4
      - log: 'E0412 09:15:02.000000       1 shared_informer.go:243] unable to sync caches for stateful set'

findings:
  - name: watches-failing
    title: Lists or watches failed
    severity: warning
    metric: controller_watch_errors_total
    where: {reason: 'forbidden|unauthorized|not_found|throttled|connection|other'}
    by: [reason]
    episode: {says: $source could not list or watch, at_least: 5, lasting: 10s}
  - name: caches-slow
    title: Caches took over 30 s to sync
    severity: info
    metric: controller_cache_sync_duration_seconds
    above: 30s
    by: [controller]
