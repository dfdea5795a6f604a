description: The Java Operator SDK, the leader election of fabric8, and Strimzi.

rules:
  - name: java-operator-failed
    match:
      - message: '[Ee]rror during event processing ExecutionScope\{(?:.*?name=''(?<name>[^'']*)'', namespace=''(?<in>[^'']*))?'
        unless: {is: quoting-input}
    extract: {text: 'ReconcilerExecutor-(?<controller>[\w.-]+)-[0-9]+\b'}
    object: $in/$name
    # If no retry follows, the error is logged twice.
    once: {by: [$in, $name], within: 200ms, across: statements}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          2025-04-12 09:15:02,000 ERROR [io.jav.ope.pro.eve.ReconciliationDispatcher] (ReconcilerExecutor-cart-controller-12) Error during event processing ExecutionScope{ resource id: ResourceID{name='c1', namespace='shop'}, version: 7} failed.: java.lang.IllegalStateException
          	at org.example.Cart.reconcile(Cart.java:40)
        expect:
          controller_reconcile_errors_total{controller="cart"}: 1

  - name: strimzi-failed
    match:
      - message: '^(?:\[[^\]]*\] )?(?:[\w.:$]+ - )?Reconciliation #(?<run>[0-9]+)\([^)]*\) (?<controller>\w+)\((?<object>[^)]*)\): (?:createOrUpdate failed|Failed to reconcile|Deletion of .* failed|Reconciliation failed|\w+ \S+ in namespace \S+ reconciliation failed)'
    object: $object
    once: {by: [$run, $object], within: 1m}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          2025-04-12 09:15:02 ERROR AbstractOperator:260 - Reconciliation #7(timer) Kafka(shop/bus): createOrUpdate failed
          2025-04-12 09:15:03 WARN  AbstractOperator:540 - Reconciliation #7(timer) Kafka(shop/bus): Failed to reconcile
        expect:
          controller_reconcile_errors_total{controller="kafka"}: 1
      - log: |
          2025-04-12 09:15:02 ERROR UserControllerLoop:140 - Reconciliation #8(timer) KafkaUser(shop/till): KafkaUser till in namespace shop reconciliation failed
          2025-04-12 09:15:03,00000 WARN  [LoopRunnable-0] BatchingTopicController:1068 - Reconciliation #9(upsert) KafkaTopic(shop/orders): Reconciliation failed: boom
        expect:
          controller_reconcile_errors_total{controller="kafkauser"}: 1
          controller_reconcile_errors_total{controller="kafkatopic"}: 1

  - name: fabric8-lease-error
    match:
      - message: 'Exception occurred while (?:acquiring|renewing|releasing) lock ''?LeaseLock: (?<in>[a-z0-9-]+) - (?<name>[\w.-]+)'
        unless: {is: quoting-input}
    record:
      - {metric: controller_lease_errors_total, labels: &lease {lease: $in/$name}}
    examples:
      - log: '2025-04-12 09:15:02,000 WARN  [io.fab.kub.cli.ext.lea.LeaderElector] (pool-1) Exception occurred while acquiring lock ''LeaseLock: shop - cart-lock (cart-0)'''
        expect:
          controller_lease_errors_total{lease="shop/cart-lock"}: 1

  - name: fabric8-renew-failed
    match:
      - message: 'Renew deadline reached after \S+ seconds while renewing lock ''?LeaseLock: (?<in>[a-z0-9-]+) - (?<name>[\w.-]+)'
        unless: {is: quoting-input}
    record:
      - {metric: controller_lease_renew_failures_total, labels: *lease}
    examples:
      - log: '2025-04-12 09:15:02,000 DEBUG [io.fab.kub.cli.ext.lea.LeaderElector] (pool-1) Renew deadline reached after 10 seconds while renewing lock LeaseLock: shop - cart-lock (cart-0)'
        expect:
          controller_lease_renew_failures_total{lease="shop/cart-lock"}: 1

  # A lease that is released has no holder.
  - name: java-leader-changed
    match: {message: 'New leader with identity: \S', unless: {message: 'identity: null$'}}

  - name: java-leadership-lost
    match:
      - message: 'Stopped being a leader => exiting'
        unless: {is: quoting-input}
      # This message is also logged at shutdown.
      - message: 'Stopped leading(?: for identity: \S+ Exiting|, configured not to exit)'
        any:
          - after: {rule: java-leader-changed, within: 1s}
          - after: {rule: fabric8-lease-error, within: 1m}
          - after: {rule: fabric8-renew-failed, within: 1m}
    record:
      - metric: controller_lease_losses_total
    examples:
      - log: '2025-04-12 09:15:02 WARN  Main:260 - Stopped being a leader => exiting'
        expect:
          controller_lease_losses_total: 1
      - log: |
          2025-04-12 09:15:02,000 WARN  [elector] Exception occurred while acquiring lock 'LeaseLock: shop - cart-lock (cart-0)'
          2025-04-12 09:15:02,000 INFO  [manager] Stopped leading for identity: cart-0. Exiting.
        expect:
          controller_lease_losses_total: 1
      - log: |
          2025-04-12 09:15:02,000 INFO  [manager] New leader with identity: cart-1
          2025-04-12 09:15:02,001 INFO  [manager] Stopped leading for identity: cart-0. Exiting.
        expect:
          controller_lease_losses_total: 1
      - log: |
          2025-04-12 09:15:02,000 INFO  [manager] New leader with identity: null
          2025-04-12 09:15:02,001 INFO  [manager] Stopped leading for identity: cart-0. Exiting.
      - log: |
          2025-04-12 09:15:02,000 WARN  [elector] Exception occurred while acquiring lock 'LeaseLock: shop - cart-lock (cart-0)'
          2025-04-12 09:15:30,000 INFO  [manager] Stopped leading for identity: cart-0 during graceful shutdown.
