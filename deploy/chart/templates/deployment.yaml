{{- if .Values.api.enabled }}
{{- $api := .Values.api }}
{{- $readsLogs := include "ctrlog.readsLogs" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ctrlog.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: 1
  strategy: {{ toJson $api.strategy }}
  selector:
    matchLabels:
      {{- include "ctrlog.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: api
  template:
    metadata:
      {{- include "ctrlog.podMetadata" (list . "api") | nindent 6 }}
    spec:
      {{- include "ctrlog.commonPodSpec" . | nindent 6 }}
      serviceAccountName: {{ include "ctrlog.name" . }}
      securityContext: {{ toJson $api.podSecurityContext }}
      nodeSelector: {{ toJson $api.nodeSelector }}
      tolerations: {{ toJson $api.tolerations }}
      affinity: {{ toJson $api.affinity }}
      containers:
        - {{ include "ctrlog.commonContainerSpec" . | indent 10 | trim }}
            {{- range .Values.logs.excludeNamespaces }}
            - {{ printf "--exclude=kube:*/%v" . | quote }}
            {{- end }}
            {{- range .Values.logs.excludeContainers }}
            - {{ printf "--exclude=kube:pods/*/*/%v" . | quote }}
            {{- end }}
            {{- range include "ctrlog.watchedNamespaces" . | splitList " " | compact }}
            - kube:leases/{{ . }}
            {{- if $readsLogs }}
            - kube:leaders/{{ . }}
            {{- end }}
            {{- else }}
            - "kube:{{ if not $readsLogs }}leases{{ end }}"
            {{- end }}
          securityContext:
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            {{- include "ctrlog.volumeMounts" . | nindent 12 }}
      volumes:
        {{- include "ctrlog.volumes" . | nindent 8 }}
        - name: state
          {{- if $api.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ $api.persistence.existingClaim | default (include "ctrlog.name" .) | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
{{- if and $api.persistence.enabled (not $api.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "ctrlog.metadata" (list . "" dict) | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote $api.persistence.size }}}}
  {{- with $api.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- else if not .Values.nodes.enabled }}
{{- fail "set api.enabled or nodes.enabled to true" }}
{{- end }}
