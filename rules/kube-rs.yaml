description: Rust operators built on kube-rs, if they log its errors.

rules:
  - name: kube-rs-reconcile-failed
    match:
      - error: 'reconciler for object (?<controller>\w+)\.\S+ failed|ReconcilerFailed\('
      # Within kube-rs's span, in tracing's text layouts and in its JSON.
      - message: 'reconciling object'
        level: 'warning|error'
        any:
          - {message: &failed '[Rr]econcil\w+ (?:failed|error)\b', any: {message: '\bobject\.ref="?(?<controller>\w+)\.'}}
          - fields: {fields.message: *failed, span.object.ref: '^(?<controller>\w+)\.'}
    unless: {is: quoting-input}
    # The error is logged by the error policy and again by the controller's run loop.
    once: {by_if_present: $controller, within: 20ms, across: statements}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: '2025-04-12T09:15:02.000000Z  WARN cart: reconciler for object Cart.v1.shop.example/c1.shop failed'
        expect:
          controller_reconcile_errors_total{controller="cart"}: 1
      - log: |
          2025-04-12T09:15:02.000000Z  WARN reconciling object{object.ref=Cart.v1.shop.example/c1.shop object.reason=object updated}: cart: reconcile failed: NoStock
          2025-04-12T09:15:03.000000Z  WARN reconciling object: cart: reconcile failed: NoStock object.ref="Cart.v1.shop.example/c1.shop"
          {"timestamp":"2025-04-12T09:15:04.000000Z","level":"WARN","fields":{"message":"reconcile failed: NoStock"},"span":{"name":"reconciling object","object.ref":"Cart.v1.shop.example/c1.shop"}}
        expect:
          controller_reconcile_errors_total{controller="cart"}: 3
      - log: '2025-04-12T09:15:02.000000Z  INFO reconciling object{object.ref=Cart.v1.shop.example/c1.shop}: cart: Reconciled failed=0'
