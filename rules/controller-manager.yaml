description: Syncs of kube-controller-manager, cloud-controller-manager and the controllers that use the same log messages.

rules:
  - name: sync-finished
    match:
      - message: '^(?:[\w-]+: )?Finished syncing ?(?<what>[A-Za-z ]*)\)?$'
        fields: &duration_fields
          duration|time|elapsed|elapsedTime|startTime|latency|processingTime|cost: '^(?<took>[0-9][0-9.a-zµ]*s)$'
        any: &from_controller
          - is: of-a-controller
          - message: ' "[a-z0-9-]+/[a-z0-9.-]+"'
          - message: '^Finished syncing (?:deployment|statefulset|daemon set|replica set|service endpoints?)\b'
      # zap writes a duration as seconds.
      - message: '^Finished syncing ?(?<what>[A-Za-z ]*)$'
        fields: {duration: '^(?<took>[0-9]+\.[0-9]+(?:e-[0-9]+)?)$'}
        any: *from_controller
      - message: '^Finished syncing (?<kind>[A-Za-z ]*[A-Za-z]) "(?<key>[^"]*)"(?<more>[A-Za-z ]*[A-Za-z])?\.? \((?<took>[0-9][^ )]*)\)$'
        any: *from_controller
        set: {what: $kind$more}
      - message: '^Finished syncing (?<what>[A-Za-z]+) .*\((?<took>[0-9][^ )]*s)\)$'
        any: *from_controller
      - message: '^(?:[\w-]+: )?Finished processing (?<what>PVC?|VAC)$'
        fields: *duration_fields
      - message: '^Finished processing (?<what>PVC?) \S+ \((?<took>[0-9][^ )]*)\)$'
    # Several controllers sync namespaces, or secrets.
    extract:
      - caller: '(?:^|/)(?<what>serviceaccounts|publisher|tokencleaner)(?:_controller)?\.go'
        unless: {message: ClusterTrustBundle}
      - logger: '^(?<what>serviceaccount|root-ca-certificate-publisher)-controller$'
    object: [$key, $deployment, $daemonset, $service]
    record:
      - metric: controller_reconcile_duration_seconds
        value: $took
        labels:
          controller:
            from: [$what, $kind]
            map: {controller: replicationcontroller}
    examples:
      - log: |
          I0412 09:15:02.000000       1 deployment_controller.go:565] Finished syncing deployment "shop/cart" (4ms)
          I0412 09:15:02.000000       1 replica_set.go:649] Finished syncing ReplicaSet "shop/cart-5d9" (1s)
          I0412 09:15:02.000000       1 replica_set.go:552] Finished syncing replica set "shop/cart-5d9" (2s)
          I0412 09:15:02.000000       1 replication_controller.go:617] Finished syncing controller "shop/cart" (3s)
          I0412 09:15:02.000000       1 daemon_controller.go:1132] Finished syncing daemon set "shop/agent" (4s)
          I0412 09:15:02.000000       1 endpoints_controller.go:376] Finished syncing service "shop/cart" endpoints. (5s)
          I0412 09:15:02.000000       1 endpointslice_controller.go:297] Finished syncing service "shop/cart" endpoint slices. (6s)
          I0412 09:15:02.000000       1 endpointslicemirroring_controller.go:270] Finished syncing EndpointSlices for "shop/cart" Endpoints. (7s)
          I0412 09:15:02.000000       1 namespace_controller.go:180] Finished syncing namespace "shop" (8s)
          I0412 09:15:02.000000       1 serviceaccounts_controller.go:188] Finished syncing namespace "shop" (9s)
          I0412 09:15:02.000000       1 publisher.go:176] Finished syncing namespace "shop" (10s)
          I0412 09:15:02.000000       1 resource_quota_controller.go:308] Finished syncing resource quota "shop/q" (11s)
          I0412 09:15:02.000000       1 pvc_protection_controller.go:150] Finished processing PVC shop/data (12s)
          I0412 09:15:02.000000       1 cart.go:90] Finished syncing cart shop/c1 (13s)
        expect:
          controller_reconcile_duration_seconds_sum{controller="deployment"}: 0.004
          controller_reconcile_duration_seconds_sum{controller="replicaset"}: 3
          controller_reconcile_duration_seconds_sum{controller="replicationcontroller"}: 3
          controller_reconcile_duration_seconds_sum{controller="daemonset"}: 4
          controller_reconcile_duration_seconds_sum{controller="endpoints"}: 5
          controller_reconcile_duration_seconds_sum{controller="endpointslice"}: 6
          controller_reconcile_duration_seconds_sum{controller="endpointslice-mirroring"}: 7
          controller_reconcile_duration_seconds_sum{controller="namespace"}: 8
          controller_reconcile_duration_seconds_sum{controller="serviceaccount"}: 9
          controller_reconcile_duration_seconds_sum{controller="root-ca-certificate-publisher"}: 10
          controller_reconcile_duration_seconds_sum{controller="resourcequota"}: 11
          controller_reconcile_duration_seconds_sum{controller="persistentvolumeclaim-protection"}: 12
          controller_reconcile_duration_seconds_sum{controller="cart"}: 13
      - log: |
          I0412 09:15:02.000000       1 replica_set.go:679] "Finished syncing" logger="replicaset-controller" kind="ReplicaSet" key="shop/cart-5d9" duration="80µs"
          {"ts":1744449302123.456,"caller":"statefulset/stateful_set.go:458","msg":"Finished syncing statefulset","v":4,"key":"shop/db","time":"2s"}
          I0412 09:15:02.000000       1 job_controller.go:818] "Finished syncing job" key="shop/load" elapsed="3s"
          I0412 09:15:02.000000       1 endpoints_controller.go:353] "Finished syncing service endpoints" service="shop/cart" startTime="4s"
          I0412 09:15:02.000000       1 certificate_controller.go:175] "Finished syncing certificate request" csr="csr-x1" elapsedTime="5s"
          I0412 09:15:02.000000       1 disruption.go:630] "Finished syncing PodDisruptionBudget" key="shop/pdb" duration="1m6s"
          I0412 09:15:02.000000       1 allocator.go:410] "Finished syncing clusterCIDR request" key="c1" latency="7s"
          I0412 09:15:02.000000       1 pv_protection_controller.go:130] "Finished processing PV" PV="pv-1" cost="8s"
        expect:
          controller_reconcile_duration_seconds_sum{controller="replicaset"}: 0.00008
          controller_reconcile_duration_seconds_sum{controller="statefulset"}: 2
          controller_reconcile_duration_seconds_sum{controller="job"}: 3
          controller_reconcile_duration_seconds_sum{controller="endpoints"}: 4
          controller_reconcile_duration_seconds_sum{controller="certificate"}: 5
          controller_reconcile_duration_seconds_sum{controller="disruption"}: 66
          controller_reconcile_duration_seconds_sum{controller="clustercidr"}: 7
          controller_reconcile_duration_seconds_sum{controller="persistentvolume-protection"}: 8
      - log: '{"level":"info","ts":1744449302.1,"msg":"Finished syncing deployment","duration":0.25}'
        expect:
          controller_reconcile_duration_seconds_sum{controller="deployment"}: 0.25
      - log: 'I0412 09:15:02.000000       1 deployment_controller.go:563] Started syncing deployment "shop/cart" (2025-04-12 09:15:02 +0000 UTC m=+6.3)'
      - log: 'I0412 09:15:02.000000       1 endpoints_controller.go:353] "Finished syncing service endpoints" service="shop/cart" startTime="2025-04-12 09:15:02 +0000 UTC"'

  # The workqueues pack counts the common messages.
  - name: sync-failed-in-own-words
    match:
      - error: '^[Dd]eletion of namespace (?:(?<key>\S+) )?failed'
        is: in-a-controllers-file
      - error: '^(?:failed to (?:compute desired number of replicas|query scale subresource|rescale)|unable to determine resource for scale target|invalid API version in scale target)'
        is: in-a-controllers-file
      - error: '^(?:error cleaning up Job |failed to sync pvc "|(?:orphanDependents|removeOrphanFinalizer) for .* failed with )'
        is: in-a-controllers-file
      - message: '^(?:[Cc]ould not sync (?:volume|claim)\b|Error mirroring EndpointSlices for |Error processing resource quota work item|Service account work item failed|Failed to (?:taint NoSchedule on|reconcile labels for) node.*requeue it)'
        is: in-a-controllers-file
      # This controller logs only the error, also for operations other than syncs.
      - {error: '^Operation cannot be fulfilled on resourcequotas', caller: 'resource_quota_controller\.go', set: {controller: resourcequota}}
      - {error: '^syncing "(?<key>[^"]*)" failed: ', caller: '(?:^|/)publisher\.go', set: {controller: publisher}}
      - {error: '^(?:pod|claim):(?<key>\S+) failed with: ', caller: '(?:^|/)controller\.go', set: {controller: resourceclaim}}
      # "retrying in" is a delay that the cloud provider requested, not a failure.
      - {error: '^error processing service (?<key>\S+) \((?:will retry|retrying with)', caller: 'controller\.go', set: {controller: service}}
      - {message: '^Couldn''t reconcile node routes: ', caller: 'route_?controller\.go', set: {controller: route}}
    object: $key
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          E0412 09:15:01.000000       1 namespace_controller.go:164] "Unhandled Error" err="deletion of namespace shop failed: boom"
          E0412 09:15:02.000000       1 horizontal.go:275] failed to query scale subresource for Deployment/shop/cart: boom
          E0412 09:15:03.000000       1 ttlafterfinished_controller.go:190] error cleaning up Job shop/load, will retry: boom
          E0412 09:15:04.000000       1 pv_controller_base.go:265] "Could not sync volume" err="boom"
          E0412 09:15:05.000000       1 resource_quota_controller.go:280] Operation cannot be fulfilled on resourcequotas "q": stale
          E0412 09:15:06.000000       1 publisher.go:173] syncing "shop" failed: boom
          E0412 09:15:07.000000       1 controller.go:435] pod:shop/cart-0 failed with: boom
          E0412 09:15:08.000000       1 controller.go:301] error processing service shop/cart (retrying with exponential backoff): boom
          E0412 09:15:09.000000       1 route_controller.go:130] Couldn't reconcile node routes: boom
        expect:
          controller_reconcile_errors_total: 9
          controller_reconcile_errors_total{controller="namespace"}: 1
          controller_reconcile_errors_total{controller="horizontal-pod-autoscaler"}: 1
          controller_reconcile_errors_total{controller="ttl-after-finished"}: 1
          controller_reconcile_errors_total{controller="persistentvolume-binder"}: 1
          controller_reconcile_errors_total{controller="root-ca-certificate-publisher"}: 1
          controller_reconcile_errors_total{controller="service"}: 1
      - log: 'W0412 09:15:02.000000       1 controller.go:298] error processing service shop/cart (retrying in 15s): not yet active'
