description: Velero's controllers before they adopted controller-runtime.

rules:
  - name: velero-failed
    match:
      - message: '^Error in syncHandler, re-adding item to queue$'
    object: $key
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: 'time="2025-04-12T09:15:02Z" level=error msg="Error in syncHandler, re-adding item to queue" controller=backup error=boom key=backups/nightly'
        expect:
          controller_reconcile_errors_total{controller="backup"}: 1
