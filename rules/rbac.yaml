description: Requests that RBAC denied.

metrics:
  controller_forbidden_errors_total:
    type: counter
    help: Requests that RBAC denied. The resource has no API group, and is empty for a URL path.
    labels: [verb, resource]

rules:
  - name: rbac-denied
    match:
      - error: 'User \\*"(?<user>[^"\\]*)\\*" cannot (?<verb>[a-z]+) (?:path \\*"/|resource \\*"(?<resource>[\w/*-]+)\\*" in API group)'
      # Before 1.12, only the verb and the scope distinguish this message from an application's own denial.
      - error: 'User \\*"(?<user>[^"\\]*)\\*" cannot (?<verb>get|list|watch|create|update|patch|delete|deletecollection|proxy|impersonate|bind|use) (?:all )?(?<resource>[a-z*-]+(?:/[a-z]+)?)\S* (?:in (?:the namespace|the cluster|project)|at the cluster scope)'
        any: [{error: 'forbidden: User|"system:'}, {format: klog}]
    unless: {is: quoting-input}
    # A denied list is logged as a warning and again as an error.
    once: {by: [$user, $verb, $resource], within: 1s, across: statements}
    record:
      - metric: controller_forbidden_errors_total
    examples:
      - log: |
          W0412 09:15:02.000000       1 reflector.go:539] factory.go:160: failed to list *v1.Pod: pods is forbidden: User "system:serviceaccount:shop:cartd" cannot list resource "pods" in API group "" at the cluster scope
          E0412 09:15:02.000100       1 reflector.go:158] "Unhandled Error" err="factory.go:160: Failed to watch *v1.Pod: pods is forbidden: User \"system:serviceaccount:shop:cartd\" cannot list resource \"pods\" in API group \"\" at the cluster scope"
          E0412 09:15:04.000000       1 sync.go:12] pods is forbidden: User "system:serviceaccount:shop:cartd" cannot list pods in the namespace "shop"
          E0412 09:15:06.000000       1 sync.go:12] User "system:serviceaccount:shop:cartd" cannot list all pods in the cluster
          E0412 09:15:08.000000       1 sync.go:12] User "cartd" cannot get carts.shop.example in project "shop"
          E0412 09:15:10.000000       1 sync.go:12] forbidden: User "cartd" cannot get path "/metrics"
        expect:
          controller_forbidden_errors_total{verb="list",resource="pods"}: 3
          controller_forbidden_errors_total{verb="get",resource="carts"}: 1
          controller_forbidden_errors_total{verb="get",resource=""}: 1
      - log: 'User "shopper" cannot edit orders/99812'
      - log: 'E0412 09:15:02.000000       1 sync.go:12] pods "cart-0" is forbidden: exceeded quota: team-quota'

findings:
  - name: rbac-denials
    title: RBAC denied requests
    severity: warning
    metric: controller_forbidden_errors_total
    by: [verb, resource]
    episode: {says: RBAC denied $source permission to $verb $resource, many: 'RBAC denied $count kinds of request, first that of $source to $verb $resource', explains: [], at_least: 4, lasting: 10s}
  - name: lease-denied
    title: RBAC denied access to a lease
    severity: warning
    metric: controller_forbidden_errors_total
    where: {resource: '^leases$'}
    episode: {says: RBAC denied $source access to its lease, many: RBAC denied $count sources access to their leases, explains: [lease-lost, lease-renew-failed, lease-renewals-stopped, lease-renewal-late], opens: false}
