{{- if and .Values.logs.auditLog (not .Values.nodes.enabled) }}{{ fail "logs.auditLog is read on the nodes; set nodes.enabled=true" }}{{ end }}
{{- if .Values.nodes.enabled }}
{{- $logs := .Values.logs }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "ctrlog.metadata" (list . "" dict) | nindent 2 }}
spec:
  updateStrategy: {{ toJson .Values.nodes.updateStrategy }}
  selector:
    matchLabels:
      {{- include "ctrlog.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      {{- include "ctrlog.podMetadata" (list . "node") | nindent 6 }}
    spec:
      {{- include "ctrlog.commonPodSpec" . | nindent 6 }}
      serviceAccountName: {{ include "ctrlog.name" . }}-node
      automountServiceAccountToken: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.nodes.affinity }}
      containers:
        - {{ include "ctrlog.commonContainerSpec" . | indent 10 | trim }}
            - {{ printf "--exclude=%s/%s_%s-*/ctrlog" $logs.podLogsDir .Release.Namespace (include "ctrlog.name" .) | quote }}
            {{- range $logs.excludeNamespaces }}
            - {{ printf "--exclude=%s/%v_*" $logs.podLogsDir . | quote }}
            {{- end }}
            {{- range $logs.excludeContainers }}
            - {{ printf "--exclude=%s/*/%v" $logs.podLogsDir . | quote }}
            {{- end }}
            {{- range $namespace := $logs.namespaces | default (list "*") }}
            {{- range $logs.containers | default (list "*") }}
            - {{ printf "%s/%v_*/%v/*.log" $logs.podLogsDir $namespace . | quote }}
            {{- end }}
            {{- end }}
            {{- with $logs.auditLog }}
            - {{ quote . }}
            {{- end }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            {{- include "ctrlog.volumeMounts" . | nindent 12 }}
            {{- range $index, $path := prepend $logs.linkedDirs $logs.podLogsDir }}
            - {name: logs-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            {{- with $logs.auditLog }}
            - {name: audit, mountPath: {{ dir . | quote }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "ctrlog.volumes" . | nindent 8 }}
        - name: state
          hostPath:
            path: {{ printf "%s/%s_%s" .Values.stateDir .Release.Namespace .Release.Name | quote }}
            type: DirectoryOrCreate
        {{- range $index, $path := prepend $logs.linkedDirs $logs.podLogsDir }}
        - name: logs-{{ $index }}
          hostPath: {path: {{ quote $path }}, type: Directory}
        {{- end }}
        {{- with $logs.auditLog }}
        - name: audit
          hostPath: {path: {{ dir . | quote }}, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
