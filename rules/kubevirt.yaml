description: KubeVirt's controllers.

rules:
  - name: kubevirt-requeued
    match:
      - message: '^re-?enqueuing (?<controller>[A-Za-z]+(?: updates)?) (?:for \w+ )?(?<key>\S+)'
        # A re-enqueue without a reason is not a failure.
        fields: {component: '^virt-', reason: ''}
    object: $key
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: '{"component":"virt-controller","level":"info","msg":"reenqueuing VirtualMachineInstance shop/vm-1","reason":"boom","timestamp":"2025-04-12T09:15:02.000000Z"}'
        expect:
          controller_reconcile_errors_total{controller="virtualmachineinstance"}: 1
      - log: '{"component":"virt-controller","level":"info","msg":"reenqueuing workload updates for KubeVirt virt/main","reason":"boom"}'
        expect:
          controller_reconcile_errors_total{controller="workload updates"}: 1
      - log: '{"component":"virt-controller","level":"info","msg":"reenqueuing VirtualMachineBackupTracker shop/vm-1: in use"}'
