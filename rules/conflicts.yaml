description: Writes that the API server rejected with a conflict because the object had changed.

rules:
  - name: conflict
    match:
      error: 'Operation cannot be fulfilled on (?<resource>[\w.-]+)(?:/\w+)?(?: \\*"(?<object>[^"\\]*)|$)'
    unless: {is: quoting-input}
    extract:
      - fields: {controller|knative.dev/controller: '^(?<controller>[\w./ ,=-]+?)(?: \(\d+\))?$'}
      - logger: '(?:^|[./])(?:controllers?[./])+(?<controller>[\w-]+)'
      - is: in-a-controllers-file
      - logger: '^(?<controller>[a-z-]+-controller)$'
      # Derives the same controller names as the packs for OpenShift, Istio, Knative, cert-manager, Kyverno, Rancher,
      # KubeVirt and Argo.
      - {error: '^"?(?<controller>[\w./ -]+?)(?:" controller failed to sync "| reconciliation failed: )', caller: 'base_controller\.go'}
      - message: '\tcontroller=(?<controller>[\w -]+)$'
      - {fields: {knative.dev/traceid: ''}, logger: '(?<controller>.+)'}
      - {logger: '^cert-manager[./](?<controller>[\w-]+)$', unless: {logger: '[./]controller$'}}
      - message: '^cert-manager/(?:controller/)?(?<controller>[\w-]+): '
      - logger: '(?<controller>[\w-]+)[./]worker$'
      - message: '^(?<controller>[a-z]\w+)Handler: '
      - message: '^error syncing ''[^'']+'': handler (?<controller>[\w./-]+): '
      - message: '^re-?enqueuing (?<controller>[A-Za-z]+(?: updates)?) '
      - {fields: {analysisrun: ''}, set: {controller: analysisrun}}
      - {fields: {experiment: ''}, set: {controller: experiment}}
      - {fields: {rollout: ''}, set: {controller: rollout}}
      - {fields: {workflow: ''}, set: {controller: workflow}}
      - {fields: {applicationset: ''}, set: {controller: applicationset}}
    object: $object
    # A controller logs its error and returns it, and its framework logs it again. Simultaneous conflicts of two
    # controllers on one object count as two.
    once: {by: [$resource, $object], by_if_present: controller, within: 1s, across: statements}
    record:
      - metric: controller_conflicts_total
    examples:
      - log: |
          time="2025-04-12T09:15:02.100Z" level=info msg="update failed" controller=cartPrice error="Operation cannot be fulfilled on carts.shop.example \"c1\": the object has been modified"
          time="2025-04-12T09:15:02.100Z" level=info msg="status not saved" controller=stock error="Operation cannot be fulfilled on carts.shop.example \"c1\": the object has been modified"
          time="2025-04-12T09:15:02.100Z" level=error msg="giving up" error="Operation cannot be fulfilled on carts.shop.example \"c1\": the object has been modified"
          time="2025-04-12T09:15:02.101Z" level=error msg="Reconciler error" controller=cartprice-controller error="Operation cannot be fulfilled on carts.shop.example \"c1\": the object has been modified"
        expect:
          controller_conflicts_total{controller="cartprice",resource="carts.shop.example"}: 1
          controller_conflicts_total: 2
      - log: |
          I0412 09:15:02.000000       1 deployment_controller.go:490] "Error syncing deployment" deployment="shop/cart" err="Operation cannot be fulfilled on deployments.apps \"cart\": the object has been modified"
          I0412 09:15:02.010000       1 deployment_controller.go:490] "Error syncing deployment" deployment="shop/cart" err="Operation cannot be fulfilled on deployments.apps \"cart\": the object has been modified"
        expect:
          controller_conflicts_total{controller="deployment",resource="deployments.apps"}: 2
      - log: |
          E0412 09:15:02.000000       1 replica_set.go:532] sync "shop/cart-5d9" failed with Operation cannot be fulfilled on replicasets.apps "cart-5d9": StorageError: invalid object, Code: 4
          E0412 09:15:03.000000       1 gc.go:12] Operation cannot be fulfilled on Pod "cart-0": the UID in the precondition (11aa) does not match the UID in record (22bb).
          E0412 09:15:04.000000       1 routes.go:12] retrying: Operation cannot be fulfilled on nodes "n1": <nil>
          I0412 09:15:05.000000       1 ready.go:12] shop/ready "msg"="update failed" "Operation cannot be fulfilled on pods \"cart-0\": stale"=null
          {"level":"error","msg":"Operation cannot be fulfilled on secrets \"key\": stale","error":"Operation cannot be fulfilled on secrets \"key\": stale"}
        expect:
          controller_conflicts_total{controller="replicaset",resource="replicasets.apps"}: 1
          controller_conflicts_total: 5
      - log: |
          E0412 09:15:02.000000       1 bind.go:12] Operation cannot be fulfilled on pods/binding "cart-0": already assigned
          E0412 09:15:02.000000       1 queue.go:12] Operation cannot be fulfilled on pods/binding "cart-1": already assigned
          {"level":"info","logger":"controller.cart.updater","msg":"retrying","error":"Operation cannot be fulfilled on carts \"c1\": stale"}
          {"level":"error","logger":"controller.cart","msg":"Reconciler error","error":"Operation cannot be fulfilled on carts \"c1\": stale"}
          level=warning msg="run failed" controller="sync-endpoint (1682)" error="Operation cannot be fulfilled on endpoints \"e1\": stale"
        expect:
          controller_conflicts_total{resource="pods"}: 2
          controller_conflicts_total{resource="carts"}: 1
          controller_conflicts_total{controller="sync-endpoint"}: 1
      - log: 'E0412 09:15:02.000000       1 sync.go:12] cannot create: pods "cart-0" already exists'
      - log: 'time="2025-04-12T09:15:02Z" level=info msg="secret has been modified, updating"'

findings:
  - name: conflicts
    title: Bursts of conflicting writes
    severity: warning
    metric: controller_conflicts_total
    at_least: 20
    episode: {says: the writes of $source conflicted, opens: false}
