description: Longhorn's manager.

# The workqueues pack counts "Error syncing" and "Dropping" if a field names the controller.
rules:
  - name: longhorn-failed
    match:
      - message: '^Failed to sync Longhorn '
      - {message: '^Failed to sync [A-Z]\w+$', fields: {controller: '^longhorn-'}}
      - {message: '^Error syncing (?<controller>Longhorn(?: [a-z]+)*)(?:[ :]|$)', unless: {is: of-a-controller}}
    record:
      - metric: controller_reconcile_errors_total
        labels: &hyphenated_controller {controller: {replace: {pattern: ' ', with: '-'}}}
    examples:
      - log: |
          time="2025-04-12T09:15:02Z" level=error msg="Failed to sync Longhorn engine image" controller=longhorn-engine-image error=boom
          time="2025-04-12T09:15:03Z" level=warning msg="Error syncing Longhorn engine image store/ei-1: boom"
          time="2025-04-12T09:15:04Z" level=error msg="Failed to sync SystemRestore" controller=longhorn-system-restore error=boom
        expect:
          controller_reconcile_errors_total{controller="longhorn-engine-image"}: 2
          controller_reconcile_errors_total{controller="longhorn-system-restore"}: 1
      - log: 'time="2025-04-12T09:15:02Z" level=warning msg="Error syncing Longhorn volume store/v1" error=boom'
        expect:
          controller_reconcile_errors_total{controller="longhorn-volume"}: 1

  - name: longhorn-dropped
    match: {message: '^Dropping (?<controller>Longhorn [a-z ]+) \S+ out of the queue', unless: {is: of-a-controller}}
    record:
      - {metric: controller_workqueue_drops_total, labels: *hyphenated_controller}
      - {metric: controller_reconcile_errors_total, labels: *hyphenated_controller}
    examples:
      - log: 'time="2025-04-12T09:15:02Z" level=warning msg="Dropping Longhorn engine store/e-1 out of the queue: boom"'
        expect:
          controller_workqueue_drops_total{controller="longhorn-engine"}: 1
          controller_reconcile_errors_total: 1
