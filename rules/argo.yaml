description: Argo CD, its ApplicationSets, Argo Rollouts, Argo Workflows and Argo Events.

rules:
  - name: argo-reconcile
    match:
      - message: '^Reconciliation completed$'
        fields: {time_ms: '(?<took>.+)'}
        # Argo logs no controller name, so the field key of the object identifies the controller.
        any: &kind_fields
          - {fields: {application|app-namespace: ''}, set: {controller: application}}
          - {fields: {analysisrun: ''}, set: {controller: analysisrun}}
          - {fields: {experiment: ''}, set: {controller: experiment}}
          - {fields: {rollout: ''}, set: {controller: rollout}}
      - message: '^Reconciliation completed in (?<took>[0-9]\S*s)$'
        any: *kind_fields
    object: [$application, $namespace/$rollout]
    record:
      - {metric: controller_reconcile_duration_seconds, value: $took, unit: ms}
    examples:
      - log: |
          time="2025-04-12T09:15:02Z" level=info msg="Reconciliation completed" application=argocd/shop dest-name= fields.level=1 git_ms=7 time_ms=250
          {"application":"shop","level":"info","msg":"Reconciliation completed","time":"2025-04-12T09:15:03Z","time_ms":500}
          time="2025-04-12T09:15:04Z" level=info msg="Reconciliation completed in 250ms" application=shop
          time="2025-04-12T09:15:05Z" level=info msg="Reconciliation completed" namespace=shop rollout=cart time_ms=5.25
        expect:
          controller_reconcile_duration_seconds_sum{controller="application"}: 1
          controller_reconcile_duration_seconds_sum{controller="rollout"}: 0.00525
      - log: 'time="2025-04-12T09:15:02Z" level=info msg="getRepoObjs stats" application=argocd/shop time_ms=7'
      - log: 'time="2025-04-12T09:15:02Z" level=info msg="Finished processing app operation queue item" time_ms=7'

  - name: argo-applicationset
    match:
      - message: '^end reconcile in (?<took>[0-9]\S*s)$'
        fields: {applicationset: ''}
    object: $applicationset
    record:
      - {metric: controller_reconcile_duration_seconds, value: $took, labels: {controller: applicationset}}
    examples:
      - log: '{"applicationset":"gitops/shop","level":"info","msg":"end reconcile in 250ms","time":"2025-04-12T09:15:02Z"}'
        expect:
          controller_reconcile_duration_seconds_sum{controller="applicationset"}: 0.25

  - name: argo-sync-failed
    match:
      - message: '^(?<controller>\w+) syncHandler error: '
      # After a conflict the update is retried, and only the retry can fail the sync.
      - {message: '^Error updating workflow(?::|$)', fields: {workflow: ''}, unless: {error: 'Operation cannot be fulfilled'}, set: {controller: workflow}}
      - {message: '^Failed to re-apply update', fields: {workflow: ''}, set: {controller: workflow}}
      - {message: '^error occurred during application validation', fields: {applicationset: ''}, set: {controller: applicationset}}
    object: [$applicationset, $namespace/$rollout$workflow]
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: 'time="2025-04-12T09:15:02Z" level=error msg="rollout syncHandler error: boom" namespace=shop rollout=cart'
        expect:
          controller_reconcile_errors_total{controller="rollout"}: 1
      - log: |
          time="2025-04-12T09:15:02Z" level=warning msg="Error updating workflow: request is too large" namespace=shop workflow=nightly
          time="2025-04-12T09:15:02Z" level=warning msg="Error updating workflow with size error: boom" namespace=shop workflow=nightly
          time="2025-04-12T09:15:05Z" level=warning msg="Error updating workflow: Operation cannot be fulfilled on workflows \"weekly\": stale" namespace=shop workflow=weekly
          time="2025-04-12T09:15:06Z" level=info msg="Failed to re-apply update: Operation cannot be fulfilled on workflows \"weekly\": stale" namespace=shop workflow=weekly
        expect:
          controller_reconcile_errors_total{controller="workflow"}: 2
      - log: 'time="2025-04-12T09:15:02Z" level=error msg="error occurred during application validation: boom" applicationset=gitops/shop'
        expect:
          controller_reconcile_errors_total{controller="applicationset"}: 1

  - name: argo-events-failed
    match:
      message: '^reconcile error$'
      logger: '^argo-events\.'
      any:
        - {fields: {eventbus: '(?<name>.+)'}, set: {controller: eventbus}}
        - {fields: {eventSource: '(?<name>.+)'}, set: {controller: eventsource}}
        - {fields: {sensor: '(?<name>.+)'}, set: {controller: sensor}}
    object: $namespace/$name
    delay: {for: 1s, by: [$controller, $namespace, $name]}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: '{"level":"error","ts":1744449302.5,"logger":"argo-events.eventbus-controller","msg":"reconcile error","namespace":"shop","sensor":"till","error":"boom"}'
        expect:
          controller_reconcile_errors_total{controller="sensor"}: 1

  # In some versions controller-runtime also logs the error, and the controller-runtime pack counts it.
  - name: argo-events-failure-repeated
    match:
      message: '^Reconciler error$'
      fields: {controller: '^(?<controller>eventbus|eventsource|sensor)-controller$', name: ''}
    cancel: [argo-events-failed]
    examples:
      - log: |
          {"level":"error","logger":"argo-events.eventbus-controller","msg":"reconcile error","namespace":"shop","eventbus":"till"}
          {"level":"error","msg":"Reconciler error","controller":"sensor-controller","namespace":"shop","name":"till"}
        expect:
          controller_reconcile_errors_total{controller="eventbus"}: 1
