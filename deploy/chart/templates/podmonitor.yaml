{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "ctrlog.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "ctrlog.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      {{- with .Values.web }}
      {{- $secret := quote .configSecret }}
      {{- if .tls.enabled }}
      scheme: https
      tlsConfig:
        serverName: {{ required "web.tls.serverName is the name in the certificate" .tls.serverName | quote }}
        ca: {secret: {name: {{ $secret }}, key: ca.crt}}
        {{- if .tls.clientCertificate }}
        cert: {secret: {name: {{ $secret }}, key: client.crt}}
        keySecret: {name: {{ $secret }}, key: client.key}
        {{- end }}
      {{- end }}
      {{- if .basicAuth }}
      basicAuth:
        username: {name: {{ $secret }}, key: username}
        password: {name: {{ $secret }}, key: password}
      {{- end }}
      {{- end }}
      # Keep the log source's namespace, pod and container labels instead of the exporter's.
      honorLabels: true
      relabelings:
        # instance names the state directory, which only one process can lock. Series then continue
        # across pods that share one, and two pods that overlap never write the same series.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - action: replace
          {{- if .Values.api.persistence.enabled }}
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          regex: api
          replacement: {{ include "ctrlog.name" . }}
          {{- else }}
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component, __meta_kubernetes_pod_name]
          regex: api;(.+)
          replacement: $1
          {{- end }}
          targetLabel: instance
        - {action: labeldrop, regex: pod|container}
{{- end }}
