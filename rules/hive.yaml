description: Reconcile times of OpenShift hive.

rules:
  - name: hive-reconcile
    match:
      # `elapsed` is a Go duration, which hive logged until October 2020.
      message: '^reconcile complete$'
      fields: {elapsedMillis|elapsed: '(?<took>.+)', controller: ''}
    record:
      - {metric: controller_reconcile_duration_seconds, value: $took, unit: ms}
    examples:
      - log: |
          time="2025-04-12T09:15:02.44Z" level=info msg="reconcile complete" controller=clusterPool elapsedMillis=1840 elapsedMillisGT=1000 outcome=unspecified
          time="2025-04-12T09:15:03Z" level=info msg="reconcile complete" controller=clusterPool elapsedMillis=0 elapsedMillisGT=0 outcome=unspecified
          time="2020-04-12T09:15:04Z" level=info msg="reconcile complete" controller=clusterPool elapsed="160ms"
        expect:
          controller_reconcile_duration_seconds_count{controller="clusterpool"}: 3
          controller_reconcile_duration_seconds_sum: 2
      - log: 'time="2025-04-12T09:15:02Z" level=debug msg="reconcile complete" controller=clusterversion'
      - log: 'time="2025-04-12T09:15:02Z" level=warning msg="slow client request" controller=machinepool elapsedMillis=60185'
