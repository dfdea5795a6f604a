description: Operators built on controller-runtime, such as Cluster API, Karpenter, Crossplane, Argo Events and the newer Velero.

rules:
  - name: reconciler-error
    match:
      - statement: '^Reconciler error(?:$|[ :])'
        any:
          - fields: {controller|reconcileID|reconciler kind|request: ''}
          - logger: controller
          - caller: 'controller\.go'
          - message: 'controller|reconcileID'
      # The output format of `flux logs`.
      - message: '^(?<controller>\w+)/\S+ - Reconciler error '
    # Depending on the version, the controller name is a field, part of the logger name or a message prefix.
    extract: &controller
      - fields: {controller: '(?<controller>.+)'}
      - logger: '(?:^|[./])(?:controller[./])+(?<controller>[\w-]+)'
      - message: '^(?:\S+/)?controller/(?<controller>[^ :]+): '
      - fields: {reconciler kind: '(?<controller>.+)'}
    object: &object $namespace/$name
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          {"level":"error","ts":"2025-04-12T09:15:02Z","msg":"Reconciler error","controller":"cart","Cart":{"name":"c1","namespace":"shop"},"reconcileID":"5e1f","error":"boom"}
          2025-04-12T09:15:03.000Z	ERROR	controller-runtime.controller	Reconciler error	{"controller": "cart-controller", "request": "shop/c1", "error": "boom"}
          1.744449304e+09	ERROR	controller-runtime.manager.controller.cart	Reconciler error	{"reconciler group": "shop.example", "reconciler kind": "Cart", "error": "boom"}
          E0412 09:15:05.000000       1 controller.go:304] controller-runtime/manager/controller/cart "msg"="Reconciler error" "error"="boom"
          E0412 09:15:06.000000       1 controller.go:317] "controller/cart: Reconciler error" err="boom"
          E0412 09:15:07.000000       1 controller.go:329] "Reconciler error" err=<
          	first line
          	second line
           > controller="cart" reconcileID="5e1f"
          {"level":"ERROR","time":"2025-04-12T09:15:08.123Z","logger":"controller","message":"Reconciler error","controller":"cart","error":"boom"}
        expect:
          controller_reconcile_errors_total{controller="cart"}: 7
      - log: '2025-04-12T09:15:04.425Z error HelmRelease/cart.shop - Reconciler error boom'
        expect:
          controller_reconcile_errors_total{controller="helmrelease"}: 1
      - log: '2025-04-12T09:15:02Z	INFO	Warning: Reconciler returned both a non-zero result and a non-nil error.	{"controller": "cart"}'
      - log: '2025-04-12T09:15:02Z	DEBUG	Reconcile done, requeueing after 30s	{"controller": "cart"}'

  # These messages are logged from level 5. Reconciles of one object are serialized, so a start without an end is
  # overwritten by the next start.
  - name: reconcile-started
    match:
      message: '^Reconciling$'
      fields: {reconcileID: '', controller: ''}
      any: &object_identity
        - {fields: {name: ''}, set: {run: *object}}
        - {set: {run: $reconcileID}}
    unless: {level: info, unless: {caller: '(?:^|/)controller\.go'}}

  - name: reconcile-ended
    match:
      message: '^(?:Reconcile successful$|Reconcile done, requeueing|Reconciler error$)'
      fields: {reconcileID: ''}
      any: *object_identity
    object: *object
    record:
      - metric: controller_reconcile_duration_seconds
        value: {since: reconcile-started, by: [$controller, $run], subsecond: true}
    examples:
      - log: |
          2025-04-12T09:15:02.100Z	LEVEL(-5)	Reconciling	{"controller": "cart", "name": "c1", "reconcileID": "11"}
          2025-04-12T09:15:02.200Z	LEVEL(-5)	Reconciling	{"controller": "cart", "name": "c2", "reconcileID": "22"}
          2025-04-12T09:15:02.600Z	LEVEL(-5)	Reconcile done, requeueing after 30s	{"controller": "cart", "name": "c1", "reconcileID": "11"}
          2025-04-12T09:15:04.200Z	ERROR	Reconciler error	{"controller": "cart", "name": "c2", "reconcileID": "22", "error": "boom"}
        expect:
          controller_reconcile_duration_seconds_sum{controller="cart"}: 2.5
      - log: |
          {"level":"Level(-5)","ts":"2025-04-12T09:15:02Z","msg":"Reconciling","controller":"cart","reconcileID":"11"}
          {"level":"Level(-5)","ts":"2025-04-12T09:15:03Z","msg":"Reconcile successful","controller":"cart","reconcileID":"11"}
        expect:
          controller_reconcile_duration_seconds_count: 0
