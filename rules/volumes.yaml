description: kube-controller-manager's attaching and detaching of volumes, and the failures of the CSI sidecars.

metrics:
  controller_volume_operation_duration_seconds:
    type: histogram
    help: Time from the start of an attach or detach to its success.
    labels: [operation]
    clean: &lowercase {operation: {lowercase: true}}
    buckets: [1, 2.5, 5, 10, 30, 60, 120, 300, 600]
  controller_volume_failures_total:
    type: counter
    help: Failures to attach, detach, provision, delete, resize or snapshot a volume.
    labels: [operation]
    clean: *lowercase
  controller_volume_force_detaches_total:
    type: counter
    help: Detaches started while the volume might still be mounted.

rules:
  - name: volume-operation-started
    match:
      - message: '^Started (?<operation>Attach|Detach)Volume for volume '
      - message: '^attacherDetacher\.(?<operation>Attach|Detach)Volume started'
    extract: &volume_and_node
      - message: 'for volume (?:"[^"]*" \(UniqueName: )?"(?<volumeName>[^"]*)".*? node "(?<node>[^"]*)"'
      - fields: {volumeName: '', node|nodeName: '(?<node>.+)'}
      - fields: {volume: 'VolumeName"?:"?(?<volumeName>[^ ",]+).*?NodeName"?:"?(?<node>[^ ",}]+)'}

  - name: volume-operation-succeeded
    match:
      message: '^(?:Attach|Detach)Volume\.(?<operation>Attach|Detach) succeeded for volume '
    extract: *volume_and_node
    record:
      - metric: controller_volume_operation_duration_seconds
        value: {since: volume-operation-started, by: [$operation, $volumeName, $node]}
    examples:
      - log: |
          I0412 09:15:00.000000       1 reconciler.go:168] Started AttachVolume for volume "kubernetes.io/azure-disk/d1" to node "n1"
          I0412 09:15:10.000000       1 reconciler.go:168] Started AttachVolume for volume "kubernetes.io/azure-disk/d2" to node "n1"
          I0412 09:17:00.000000       1 operation_executor.go:515] AttachVolume.Attach succeeded for volume "kubernetes.io/azure-disk/d1" (spec.Name: "data") from node "n1".
        expect:
          controller_volume_operation_duration_seconds_sum{operation="attach"}: 120
      - log: |
          I0412 09:15:00.000000       1 reconciler.go:221] attacherDetacher.DetachVolume started for volume "pv-1" (UniqueName: "kubernetes.io/csi/drv^d1") on node "n1"
          I0412 09:15:01.000000       1 operation_generator.go:470] DetachVolume.Detach succeeded for volume "pv-1" (UniqueName: "kubernetes.io/csi/drv^d1") on node "n1"
          I0412 09:15:02.000000       1 reconciler.go:277] "attacherDetacher.DetachVolume started" node="n1" volumeName="kubernetes.io/csi/drv^d1"
          I0412 09:15:04.000000       1 operation_generator.go:470] DetachVolume.Detach succeeded for volume "pv-1" (UniqueName: "kubernetes.io/csi/drv^d1") on node "n1"
          I0412 09:15:05.000000       1 reconciler.go:358] "attacherDetacher.AttachVolume started" volumeName="kubernetes.io/csi/drv^d1" nodeName="n2" scheduledPods=["shop/db-0"]
          I0412 09:15:09.000000       1 operation_generator.go:400] AttachVolume.Attach succeeded for volume "pv-1" (UniqueName: "kubernetes.io/csi/drv^d1") from node "n2"
          I0412 09:15:10.000000       1 reconciler.go:304] "attacherDetacher.AttachVolume started" volume={VolumeToAttach:{MultiAttachErrorReported:false VolumeName:kubernetes.io/csi/drv^d2 VolumeSpec:0xc0 NodeName:n2 ScheduledPods:[]}}
          I0412 09:15:18.000000       1 operation_generator.go:400] AttachVolume.Attach succeeded for volume "pv-2" (UniqueName: "kubernetes.io/csi/drv^d2") from node "n2"
        expect:
          controller_volume_operation_duration_seconds_sum{operation="detach"}: 3
          controller_volume_operation_duration_seconds_sum{operation="attach"}: 12

  - name: volume-force-detached
    match:
      message: '^(?:Started |attacherDetacher\.)DetachVolume .*, force detaching'
    record:
      - metric: controller_volume_force_detaches_total
    examples:
      - log: |
          I0412 09:15:00.000000       1 reconciler.go:138] Started DetachVolume for volume "kubernetes.io/azure-disk/d1" from node "n1". This volume is not safe to detach, but maxWaitForUnmountDuration 6m0s expired, force detaching
          W0412 09:15:01.000000       1 reconciler.go:224] attacherDetacher.DetachVolume started for volume "pv-1" (UniqueName: "kubernetes.io/csi/drv^d1") on node "n1" This volume is not safe to detach, but maxWaitForUnmountDuration 6m0s expired, force detaching
          I0412 09:15:02.000000       1 reconciler.go:280] "attacherDetacher.DetachVolume started: this volume is not safe to detach, but maxWaitForUnmountDuration expired, force detaching" duration="6m0s" node="n1" volumeName="kubernetes.io/csi/drv^d1"
          I0412 09:15:03.000000       1 reconciler.go:283] "attacherDetacher.DetachVolume started: node has out-of-service taint, force detaching" node="n1" volumeName="kubernetes.io/csi/drv^d1"
        expect:
          controller_volume_force_detaches_total: 4
      - log: 'I0412 09:15:02.000000       1 reconciler.go:277] "attacherDetacher.DetachVolume started" node="n1" volumeName="kubernetes.io/csi/drv^d1"'

  - name: volume-operation-failed
    match:
      - error: '^Operation for .* No retries permitted until .*?(?<operation>Attach|Detach)Volume\.\w+ failed'
      - message: '^(?:operationExecutor|attacherDetacher)\.(?<operation>Attach|Detach)Volume failed to start'
    record:
      - metric: controller_volume_failures_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 nestedpendingoperations.go:348] Operation for "{volumeName:kubernetes.io/csi/drv^d1 podName: nodeName:}" failed. No retries permitted until 2025-04-12 09:15:03 +0000 UTC m=+9.1 (durationBeforeRetry 500ms). Error: AttachVolume.Attach failed for volume "pv-1" (UniqueName: "kubernetes.io/csi/drv^d1") from node "n1" : boom
          E0412 09:15:03.000000       1 reconciler.go:175] operationExecutor.AttachVolume failed to start for volume "d1" to node "n1" with err: boom
          E0412 09:15:04.000000       1 reconciler.go:300] "attacherDetacher.DetachVolume failed to start" err="boom" node="n1"
        expect:
          controller_volume_failures_total{operation="attach"}: 2
          controller_volume_failures_total{operation="detach"}: 1
      # Excludes the Kubernetes event that duplicates a failure.
      - log: 'I0412 09:15:02.000000       1 event.go:389] "Event occurred" type="Warning" reason="FailedAttachVolume" message="AttachVolume.Attach failed for volume \"pv-1\" : boom"'

  # The sidecars of a CSI driver.
  - name: csi-operation-failed
    match:
      - message: '^Error processing "[^"]+": failed to (?<operation>attach|detach)'
      - {message: '^Error processing$', fields: {err: '^failed to (?<operation>attach|detach)'}}
      - {error: '^error syncing claim "[^"]+": ', set: {operation: provision}}
      - {error: '^error syncing volume "[^"]+": ', set: {operation: delete}}
      - {message: '^Error syncing PVC', error: 'resiz|expan|capacity of PV', set: {operation: resize}}
      # A conflict is logged below this level.
      - {message: '^could not sync (?:group snapshot )?(?:content |snapshot |volume )?"', caller: snapshot, level: error, set: {operation: snapshot}}
      - {message: '^checkAndUpdateSnapshotClass failed to ', set: {operation: snapshot}}
    record:
      - metric: controller_volume_failures_total
    examples:
      - log: |
          E0412 09:15:02.000000       1 csi_handler.go:228] Error processing "csi-7f": failed to attach: boom
          E0412 09:15:02.000000       1 csi_handler.go:243] "Error processing" VolumeAttachment="csi-7f" err="failed to detach: boom"
          E0412 09:15:02.000000       1 controller.go:957] error syncing claim "11aa": failed to provision volume with StorageClass "fast": boom
          E0412 09:15:02.000000       1 controller.go:1025] "Unhandled Error" err="error syncing volume \"pvc-11aa\": boom"
          E0412 09:15:02.000000       1 controller.go:286] Error syncing PVC: resize volume "pvc-11aa" failed: boom
          E0412 09:15:02.000000       1 snapshot_controller_base.go:283] could not sync content "snapcontent-1": boom
        expect:
          controller_volume_failures_total: 6
          controller_volume_failures_total{operation="provision"}: 1
      - log: |
          E0412 09:15:02.000000       1 controller.go:286] Error syncing PVC: updating capacity of PV "pvc-11aa" to 0 failed: boom
          E0412 09:15:03.000000       1 snapshot_controller_base.go:350] checkAndUpdateSnapshotClass failed to setDefaultClass boom
          E0412 09:15:04.000000       1 groupsnapshot_controller_helper.go:260] could not sync group snapshot "shop/nightly": boom
          I0412 09:15:05.000000       1 snapshot_controller_base.go:380] could not sync snapshot "shop/nightly": Operation cannot be fulfilled on volumesnapshots "nightly": stale
        expect:
          controller_volume_failures_total{operation="resize"}: 1
          controller_volume_failures_total{operation="snapshot"}: 2

findings:
  - name: forced-detaches
    title: Volumes were detached by force
    severity: warning
    metric: controller_volume_force_detaches_total
    episode: {says: volumes were detached by force}
  - name: volume-failures
    title: Volume operations failed
    severity: warning
    metric: controller_volume_failures_total
    by: [operation]
    episode: {says: volumes failed to $operation, at_least: 3, lasting: 10s}
  - name: volumes-slow
    title: Volume operations took over 30 s
    severity: warning
    metric: controller_volume_operation_duration_seconds
    above: 30s
    by: [operation]
    episode: {says: volumes were slow to $operation, opens: false}
