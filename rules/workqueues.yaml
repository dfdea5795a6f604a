description: Failed and dropped items of client-go work queues, as in kube-controller-manager and service-catalog.

conditions:
  # The caller is often the only indication of which kube-controller-manager controller wrote a line.
  - name: in-a-controllers-file
    any:
      - caller: '(?:^|/)(?<controller>disruption|garbagecollector|horizontal|pv_controller(?:_base)?|range_allocator|replica_set|stateful_set|tokencleaner)\.go'
      - caller: '(?:^|/)(?<controller>attach_detach|certificate|clusterroleaggregation|daemon|deployment|endpoints|endpointslice(?:mirroring)?|expand|job|namespace|node_lifecycle|(?:pvc?|vac)_protection|resource_quota|selinux_warning|serviceaccounts|ttlafterfinished)_controller\.go'

# Every metric with the label `controller` is declared here, so that all normalize controller names identically.
metrics:
  controller_reconcile_duration_seconds:
    type: histogram
    help: Time one reconcile or sync took, whether or not it failed.
    labels: [controller]
    buckets: [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300]
    needs: '`-v=4` in kube-controller-manager, or level 5 and subsecond timestamps in controller-runtime'
    clean: &canonical_controller
      controller:
        lowercase: true
        if_no_name: other
        trim_suffix: [' controller', -controller]
        # Normalizes the names of Crossplane's generated providers to the form that its other providers use.
        replace: {pattern: '^managed/([^/]+)/\w+, kind=(\w+)$', with: managed/$2.$1}
        # Maps the names in kube-controller-manager's messages and source files to canonical controller names.
        map:
          certificate request: certificate
          clustercidr request: clustercidr
          clusterroleaggregation: clusterrole-aggregation
          clusterroleaggregator: clusterrole-aggregation
          cronjobcontroller: cronjob
          daemon: daemonset
          daemon set: daemonset
          daemon sets: daemonset
          poddisruptionbudget: disruption
          pod to clear disruptiontarget condition: disruption
          endpoint: endpoints
          service endpoints: endpoints
          endpoint_slice: endpointslice
          service endpoint slices: endpointslice
          endpoint_slice_mirroring: endpointslice-mirroring
          endpointslicemirroring: endpointslice-mirroring
          endpointslices for endpoints: endpointslice-mirroring
          garbage collector: garbage-collector
          garbagecollector: garbage-collector
          horizontal: horizontal-pod-autoscaler
          hpa: horizontal-pod-autoscaler
          orphan pod: job-orphan-pod
          node request: node-ipam
          range_allocator: node-ipam
          node_lifecycle: node-lifecycle
          taint: node-lifecycle
          attach detach: persistentvolume-attach-detach
          attach_detach: persistentvolume-attach-detach
          persistent volume: persistentvolume-binder
          pv_controller: persistentvolume-binder
          pv_controller_base: persistentvolume-binder
          expand: persistentvolume-expander
          pv: persistentvolume-protection
          pv protection: persistentvolume-protection
          pv_protection: persistentvolume-protection
          pvc: persistentvolumeclaim-protection
          pvc protection: persistentvolumeclaim-protection
          pvc_protection: persistentvolumeclaim-protection
          replica set: replicaset
          replica_set: replicaset
          resource_claim: resourceclaim
          resource quota: resourcequota
          resource_quota: resourcequota
          crt configmap: root-ca-certificate-publisher
          publisher: root-ca-certificate-publisher
          selinux_warning: selinux-warning
          servicecidr: service-cidr
          service account: serviceaccount
          serviceaccounts: serviceaccount
          stateful set: statefulset
          stateful_set: statefulset
          svm: storage-version-migrator
          svm resource: storage-version-migrator
          token_cleaner: token-cleaner
          tokencleaner: token-cleaner
          ttl after finished: ttl-after-finished
          ttlafterfinished: ttl-after-finished
          vac: volumeattributesclass-protection
          vac protection: volumeattributesclass-protection
          vac_protection: volumeattributesclass-protection
  controller_reconcile_errors_total:
    type: counter
    help: Reconciles or syncs that failed.
    labels: [controller]
    clean: *canonical_controller
  controller_workqueue_drops_total:
    type: counter
    help: Items that a controller dropped from its work queue after too many failures.
    labels: [controller]
    clean: *canonical_controller
  controller_conflicts_total:
    type: counter
    help: Writes rejected with a conflict because the object had changed. Some controllers log only some of their conflicts.
    labels: [controller, resource]
    needs: '`-v=2` in kube-controller-manager, which even then omits about a third'
    clean: *canonical_controller
  controller_cache_sync_duration_seconds:
    type: histogram
    help: Time a controller waited for its informer caches to sync.
    labels: [controller]
    buckets: [0.25, 1, 5, 15, 60, 300]
    clean: *canonical_controller

rules:
  - name: sync-failed
    match:
      # Rancher's wrangler, and norman before it.
      - message: '^error syncing ''(?<item>[^'']+)'': (?:handler (?<what>[\w./-]+): |.*, requeuing$)'
      - message: '^\w+Controller (?<item>\S+) \[(?<what>[\w-]+)\] failed with : '
      - {message: '^Error syncing PVC(?::|$)', caller: '(?:^|/)controller\.go', set: {what: csi-resizer}}
      - message: &failed '^(?:[\w-]+: )?(?:[Ee]rror syncing (?:(?<what>[A-Za-z]+)(?:[ ,:]|$)|[''"])|[Ss]ync "(?<item>[^"]+)" failed with )'
        is: of-a-controller
      # Without other evidence, a Kubernetes object key identifies the line as a controller's.
      - message: '^[Ee]rror syncing (?:(?<what>[A-Za-z]+) )?[''"]?[a-z0-9-]+/[a-z0-9.-]+[''":, ]'
      - {message: '^could not sync (?<what>(?:group snapshot )?content|(?:group )?snapshot) "(?<item>[^"]*)', caller: snapshot}
      # From 1.31 the text of such an error is in a field.
      - message: '^Unhandled Error$'
        fields: {err: *failed}
      - {error: '^syncing job: ', caller: 'job_controller\.go'}
      - {error: '^(?:Sync |PVC? |VAC )?(?<item>\S+) failed with ?: ', is: in-a-controllers-file}
    # Excludes the kubelet, which is not a controller.
    unless:
      message: '^Error syncing pod(?:,| [0-9a-f-]{32,}[ ,])'
    extract:
      - error: '^Error syncing (?<controller>orphan pod)'
      - {error: '^error syncing ''[^''/]+'': .*, requeuing$', caller: '(?:^|/)node_controller\.go', set: {controller: cloud-node}}
      - is: in-a-controllers-file
    object: [$key, $deployment, $item]
    record:
      - metric: controller_reconcile_errors_total
        labels: &controller {controller: {from: [$controller, $what]}}
    examples:
      - log: |
          I0412 09:15:02.000000       1 deployment_controller.go:484] Error syncing deployment shop/cart: boom
          I0412 09:15:03.000000       1 deployment_controller.go:512] "Error syncing deployment" deployment="shop/cart" err="boom"
          E0412 09:15:04.000000       1 replica_set.go:532] sync "shop/cart-5d9" failed with boom
          E0412 09:15:05.000000       1 replica_set.go:587] "Unhandled Error" err="sync \"shop/cart-5d9\" failed with boom" logger="UnhandledError"
          E0412 09:15:06.000000       1 job_controller.go:652] "Unhandled Error" err="syncing job: boom" logger="UnhandledError"
          E0412 09:15:07.000000       1 daemon_controller.go:320] shop/agent failed with : boom
          E0412 09:15:08.000000       1 stateful_set.go:440] error syncing StatefulSet shop/db, requeuing: boom
          I0412 09:15:09.000000       1 controller.go:200] Error syncing ServiceInstance shop/db: boom
          level=error msg="error syncing 'shop/cart': boom, requeuing"
          2025/04/12 09:15:10 [ERROR] error syncing 'cart': boom, requeuing
        expect:
          controller_reconcile_errors_total{controller="deployment"}: 2
          controller_reconcile_errors_total{controller="replicaset"}: 2
          controller_reconcile_errors_total{controller="job"}: 1
          controller_reconcile_errors_total{controller="daemonset"}: 1
          controller_reconcile_errors_total{controller="statefulset"}: 1
          controller_reconcile_errors_total{controller="serviceinstance"}: 1
          controller_reconcile_errors_total{controller=""}: 2
      - log: |
          E0412 09:15:02.000000       1 pvc_protection_controller.go:225] "Unhandled Error" err="PVC shop/data failed with: boom"
          E0412 09:15:03.000000       1 job_controller.go:671] "Unhandled Error" err="Error syncing orphan pod: boom"
          E0412 09:15:04.000000       1 node_controller.go:244] error syncing 'n1': boom, requeuing
          E0412 09:15:05.000000       1 range_allocator.go:252] "Unhandled Error" err="error syncing 'n1': boom, requeuing"
        expect:
          controller_reconcile_errors_total{controller="persistentvolumeclaim-protection"}: 1
          controller_reconcile_errors_total{controller="job-orphan-pod"}: 1
          controller_reconcile_errors_total{controller="cloud-node"}: 1
          controller_reconcile_errors_total{controller="node-ipam"}: 1
      - log: 'E0412 09:15:02.000000       1 snapshot_controller_base.go:283] could not sync content "snapcontent-1": boom'
        expect:
          controller_reconcile_errors_total{controller="content"}: 1
      - log: |
          2025/04/12 09:15:10 [ERROR] error syncing 'cart': handler catalog: no index
          2025/04/12 09:15:11 [ERROR] error syncing 'shop/cart': handler catalog: no index, requeuing
          E0412 09:15:12.000000       1 controller.go:135] error syncing 'shop/cart': handler catalog-controller: no index, requeuing
          2025/04/12 09:15:13 [ERROR] AppController shop/cart [catalog] failed with : no index
        expect:
          controller_reconcile_errors_total{controller="catalog"}: 4
      - log: 'E0412 09:15:02.000000       1 controller.go:314] "Error syncing PVC" err="boom"'
        expect:
          controller_reconcile_errors_total{controller="csi-resizer"}: 1
      - log: 'E0412 09:15:02.000000       1 pod_workers.go:1301] "Error syncing pod, skipping" err="boom" pod="shop/cart-0"'
      - log: 'E0412 09:15:02.000000       1 pod_workers.go:125] Error syncing pod 1a2b3c4d-0000-1111-2222-1a2b3c4d5e6f, skipping: boom'
      - log: '{"level":"error","msg":"Error syncing user 42: timeout"}'
      - log: 'E0412 09:15:02.000000       1 dynamic_cafile_content.go:237] key failed with : no such file'
      - log: 'E0412 09:15:02.000000       1 replica_set.go:262] "Unhandled Error" err="ReplicaSet has no controller" logger="UnhandledError"'

  # The last failure is logged as a drop, not as an additional error.
  - name: item-dropped
    match:
      - message: '^(?:[\w-]+: |Retry budget exceeded, )?[Dd]ropping (?:(?<what>[A-Za-z]+) )?.*out of the queue'
        is: of-a-controller
      - message: '^[Dd]ropping (?:(?<what>[A-Za-z]+) )?"?[a-z0-9-]+/[a-z0-9.-]+"? out of the queue'
    extract: {is: in-a-controllers-file}
    record:
      - {metric: controller_workqueue_drops_total, labels: *controller}
      - {metric: controller_reconcile_errors_total, labels: *controller}
    examples:
      - log: |
          I0412 09:15:02.000000       1 controller.go:205] Dropping Widget "shop/w1" out of the queue: boom
          I0412 09:15:03.000000       1 deployment_controller.go:518] "Dropping deployment out of the queue" deployment="shop/cart" err="boom"
          level=warning msg="Dropping widget shop/w2 out of the queue: boom"
          I0412 09:15:05.000000       1 endpointslice_controller.go:349] "Retry budget exceeded, dropping service out of the queue" key="shop/cart" err="boom"
        expect:
          controller_workqueue_drops_total{controller="endpointslice"}: 1
          controller_workqueue_drops_total{controller="widget"}: 2
          controller_workqueue_drops_total{controller="deployment"}: 1
          controller_reconcile_errors_total: 4

findings:
  - name: object-resynced
    title: One object was synced over 300 times in a minute
    severity: warning
    metric: controller_reconcile_duration_seconds
    of: objects
    at_least: 300
    by: [controller]
    episode: {says: the controller $controller synced $object in a hot loop, many: $count objects were synced in hot loops, explains: [conflicts], at_least: 300}
  - name: items-dropped
    title: An object was dropped from the queue after repeated failures
    severity: warning
    metric: controller_workqueue_drops_total
    by: [controller]
  - name: reconciles-failing
    title: Reconciles keep failing
    severity: warning
    metric: controller_reconcile_errors_total
    # A conflict is retried, and is routine.
    except: 'Operation cannot be fulfilled'
    by: [controller]
    at_least: 5
    episode: {says: the controller $controller kept failing, many: $count controllers kept failing, at_least: 20, lasting: 10s}
  - name: reconciles-slow
    title: Reconciles took over 30 s
    severity: warning
    metric: controller_reconcile_duration_seconds
    above: 30s
    by: [controller]
