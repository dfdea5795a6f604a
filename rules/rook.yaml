description: Rook's operator.

rules:
  - name: rook-failed
    match:
      - message: '^(?:\[[^\]]*\] )?failed to reconcile(?: \w+ "(?<key>[^"]*)")?[.: ]*(?<why>.*)'
        format: capnslog
        level: error
    object: $key
    # Some controllers log the error, and then report it with the object's name.
    once: {by: [$logger, $why], by_if_present: $key, within: 50ms, across: statements}
    record:
      - {metric: controller_reconcile_errors_total, labels: {controller: $logger}}
    examples:
      - log: '2025-04-12 09:15:02.000000 E | ceph-cluster-controller: failed to reconcile CephCluster "store/main". boom'
        expect:
          controller_reconcile_errors_total{controller="ceph-cluster"}: 1
      - log: |
          2025-04-12 09:15:02.000000 E | ceph-rbd-mirror-controller: failed to reconcile boom
          2025-04-12 09:15:02.000050 E | ceph-rbd-mirror-controller: failed to reconcile CephRBDMirror "store/m1". boom
          2025-04-12 09:15:02.010000 E | ceph-rbd-mirror-controller: failed to reconcile boom
          2025-04-12 09:15:02.010050 E | ceph-rbd-mirror-controller: failed to reconcile CephRBDMirror "store/m1". boom
        expect:
          controller_reconcile_errors_total: 2
