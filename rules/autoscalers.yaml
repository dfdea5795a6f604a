description: cluster-autoscaler, and Karpenter before it adopted controller-runtime's log messages, for lines with fixed text or a caller.

rules:
  - name: autoscaler-loop-failed
    match:
      message: '^Failed (?:adding upcoming nodes|to (?:scale (?:up|down)|(?:get|recompute template) node infos|get (?:daemonset list|scale down candidates)|update (?:cluster state|node registry)|refresh cloud provider|list (?:\w+ )?(?:nodes|pods|pod disruption budgets)|fix node group))'
      caller: 'static_autoscaler\.go'
      level: error
    # An error is logged by the failing step and again by the main loop.
    once: {within: 100ms, across: statements}
    record:
      - {metric: controller_reconcile_errors_total, labels: {controller: cluster-autoscaler}}
    examples:
      - log: |
          E0412 09:15:02.000000       1 static_autoscaler.go:470] Failed to scale up: boom
          E0412 09:15:12.000000       1 static_autoscaler.go:910] Failed to update node registry: boom
          E0412 09:15:12.000100       1 static_autoscaler.go:380] Failed to update cluster state: boom
          E0412 09:15:22.000000       1 static_autoscaler.go:360] Failed to recompute template node infos: boom
        expect:
          controller_reconcile_errors_total{controller="cluster-autoscaler"}: 3

  - name: karpenter-failed
    match:
      - {message: '^Failed reconciliation, ', logger: &name '^controller\.(?<controller>[\w-]+)'}
      # Karpenter's singleton controllers logged only the error.
      - {caller: 'controller/singleton\.go', level: error, logger: *name, unless: {message: '^Reconciler error'}}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: '2025-04-12T09:15:02.000Z	ERROR	controller.allocation.provisioner/main	Failed reconciliation, no subnets	{"commit": "11aa"}'
        expect:
          controller_reconcile_errors_total{controller="allocation"}: 1
      - log: '{"level":"ERROR","logger":"controller.provisioner","caller":"controller/singleton.go:115","message":"boom","commit":"11aa"}'
        expect:
          controller_reconcile_errors_total{controller="provisioner"}: 1
