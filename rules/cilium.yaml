description: The controllers of Cilium's agent and operator, which log a failure only with `--debug`.

rules:
  - name: cilium-run-failed
    match:
      message: '^Controller run failed$'
      # The remainder of a controller name is an identifier, such as a pod name or an endpoint number.
      fields: {name: '^(?:endpoint-[0-9]+-)?(?<controller>resolve-labels|[A-Za-z]\w*(?:-[A-Za-z]\w*){0,4})', consecutiveErrors: ''}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          level=debug msg="Controller run failed" consecutiveErrors=2 error=boom name="sync-IPv4-mapping (1682)" subsys=controller
          level=debug msg="Controller run failed" consecutiveErrors=1 error=boom name=k8s-heartbeat subsys=controller
          level=debug msg="Controller run failed" consecutiveErrors=1 error=boom name=endpoint-1682-regeneration-recovery subsys=controller
          level=debug msg="Controller run failed" consecutiveErrors=1 error=boom name=resolve-labels-shop/cart-0 subsys=controller
        expect:
          controller_reconcile_errors_total{controller="sync-ipv4-mapping"}: 1
          controller_reconcile_errors_total{controller="k8s-heartbeat"}: 1
          controller_reconcile_errors_total{controller="regeneration-recovery"}: 1
          controller_reconcile_errors_total{controller="resolve-labels"}: 1
