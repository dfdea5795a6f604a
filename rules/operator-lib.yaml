description: The Operator SDK's leader for life, which has no lease to renew.

rules:
  - name: leader-for-life-gained
    match:
      - {message: '^Became the leader\.$', logger: '(?:^|[./])leader$'}
    record:
      - metric: controller_lease_acquisitions_total
    examples:
      - log: '{"level":"info","ts":1744449302.5,"logger":"leader","msg":"Became the leader."}'
        expect:
          controller_lease_acquisitions_total: 1
