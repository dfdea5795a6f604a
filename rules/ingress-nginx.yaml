description: The controller of ingress-nginx.

rules:
  - name: ingress-nginx-requeued
    match:
      - {message: '^requeuing(?: (?<key>.+?), err\b|$)', caller: 'queue\.go'}
    object: $key
    record:
      - {metric: controller_reconcile_errors_total, labels: {controller: ingress-nginx}}
    examples:
      - log: |
          W0412 09:15:02.000000       7 queue.go:130] requeuing shop/cart, err boom
          E0412 09:15:04.000000       1 queue.go:131] "requeuing" err="boom" key="shop/cart"
          W0412 09:15:06.000000       7 queue.go:130] requeuing &ObjectMeta{Name:sync status,}, err boom
          W0412 09:15:08.000000       7 queue.go:130] requeuing shop/cart, err
        expect:
          controller_reconcile_errors_total{controller="ingress-nginx"}: 4
