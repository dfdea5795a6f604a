image:
  # No image is published. Push the image that deploy/release builds, and set its repository here.
  repository: ctrlog
  # Defaults to the chart's appVersion.
  tag: ""
  # An image digest, such as sha256:0a1b. Overrides the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One unprivileged Deployment that watches leases, and reads their holders' logs through the API.
api:
  enabled: true
  # If false, the Deployment watches only leases, and gets no RBAC permissions for pods or pod logs.
  logs: true
  # Without a PersistentVolumeClaim, each pod is a new instance whose counters start at zero.
  persistence:
    enabled: false
    existingClaim: ""
    storageClass: ""
    size: 1Gi
  # Two concurrent pods would share a volume, or count each line twice.
  strategy: {type: Recreate}
  # On OpenShift, set runAsUser, runAsGroup and fsGroup to null, so that OpenShift assigns them.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}

# A DaemonSet that reads every container's log from each node's disk. When it is enabled, the Deployment
# reads no logs. It uses hostPath volumes, which require the privileged Pod Security level.
nodes:
  enabled: false
  # On OpenShift, the SecurityContextConstraints that the service account may use, such as privileged.
  openShiftSCC: ""
  updateStrategy: {type: RollingUpdate}
  affinity: {}

logs:
  # Namespaces to read. With explicit names, the Deployment gets a Role in each instead of a
  # ClusterRole. The DaemonSet also accepts globs.
  namespaces: ["*"]
  excludeNamespaces: []
  excludeContainers: []
  # The remaining keys apply only to the DaemonSet, which always excludes its own container.
  containers: ["*"]
  # The kubelet's podLogsDir.
  podLogsDir: /var/log/pods
  # Node directories that the pod log symlinks point into, such as /var/lib/docker/containers.
  linkedDirs: []
  # The API server's --audit-log-path. It is read on the nodes where it exists.
  auditLog: ""

# Built-in packs to enable: all, none, or a comma-separated list of pack names.
builtin: all
# Custom rule files, keyed by file name. Changes are reloaded without a restart.
#   rules:
#     shop.yaml: |
#       rules: ...
rules: {}
extraArgs: []

web:
  # The name of a Secret with web.yaml (see docs/deployment.md) and the files that web.yaml references.
  configSecret: ""
  # Set tls and basicAuth to match web.yaml. They configure the probes and the PodMonitor.
  tls:
    # The PodMonitor verifies the certificate against the Secret's ca.crt and serverName.
    enabled: false
    serverName: ""
    # The PodMonitor presents the Secret's client.crt and client.key.
    clientCertificate: false
  # The PodMonitor sends the Secret's username and password.
  basicAuth: false

resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
priorityClassName: ""
podAnnotations: {}
podLabels: {}

# Restricts ingress to the metrics port, from the peers in `from`. An empty list allows all peers.
networkPolicy:
  enabled: false
  from: []

# The DaemonSet's state directory on the node. Each release uses its own subdirectory.
stateDir: /var/lib/ctrlog
# The DaemonSet's container security context. Pod logs are readable only by root; running as their owner
# needs no capabilities.
securityContext:
  runAsUser: 0
  runAsGroup: 0
  capabilities: {drop: [ALL]}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
  # SELinux denies the default container type access to host files. Ignored without SELinux.
  seLinuxOptions: {type: spc_t}
# The DaemonSet's tolerations and node selector.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
nodeSelector:
  kubernetes.io/os: linux

# podMonitor and prometheusRule require the Prometheus Operator. Set their `labels` to match your
# Prometheus's selectors.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # The URL where you publish docs/runbooks.md. If set, each alert gets a runbook_url annotation.
  runbookBaseUrl: ""
  # Labels added to every alert.
  alertLabels: {}
  # Overrides by alert name. `threshold` replaces the number marked `# threshold` in the expression.
  #   alerts:
  #     ControllerPanicked: {enabled: false}
  #     ControllerLeaseRenewalDrift: {threshold: 3, for: 1m, labels: {severity: info}}
  alerts: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
