description: Reconcile errors of cert-manager.

rules:
  - name: cert-manager-requeue
    match:
      statement: '^re-queuing item +due to error processing'
    extract:
      - logger: '^cert-manager[./](?:controller[./])?(?<controller>[\w-]+)$'
        unless: {logger: '[./]controller$'}
      - message: '^cert-manager/(?:controller/)?(?<controller>[\w-]+): '
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 controller.go:158] cert-manager/controller/orders "msg"="re-queuing item  due to error processing" "error"="boom" "key"="shop/tls"
          E0412 09:15:03.000000       1 controller.go:167] "cert-manager/orders: re-queuing item due to error processing" err="boom" key="shop/tls"
          E0412 09:15:04.000000       1 controller.go:167] "re-queuing item due to error processing" err="boom" logger="cert-manager.orders"
          E0412 09:15:05.000000       1 controller.go:157] "re-queuing item due to error processing" err="boom" logger="cert-manager.controller"
        expect:
          controller_reconcile_errors_total{controller="orders"}: 3
          controller_reconcile_errors_total{controller=""}: 1
      # cert-manager expects these errors, so they are counted only as conflicts.
      - log: 'I0412 09:15:02.000000       1 controller.go:152] "re-queuing item due to optimistic locking on resource" logger="cert-manager.controller" error="stale"'
