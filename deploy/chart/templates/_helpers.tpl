{{- define "ctrlog.name" -}}
{{- contains "ctrlog" .Release.Name | ternary .Release.Name (printf "%s-ctrlog" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "ctrlog.selectorLabels" -}}
app.kubernetes.io/name: ctrlog
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Object metadata. Arguments: the root context, a name suffix and additional labels. */}}
{{- define "ctrlog.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "ctrlog.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "ctrlog.selectorLabels" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- range $key, $value := index . 2 }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
{{- end }}

{{/* Pod metadata for the Deployment and the DaemonSet. Arguments: the root context and the component label. */}}
{{- define "ctrlog.podMetadata" -}}
{{- $root := index . 0 -}}
labels:
  {{- include "ctrlog.selectorLabels" $root | nindent 2 }}
  app.kubernetes.io/component: {{ index . 1 }}
  {{- range $key, $value := $root.Values.podLabels }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
annotations: {{ toJson $root.Values.podAnnotations }}
{{- end }}

{{- define "ctrlog.commonPodSpec" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
priorityClassName: {{ quote .Values.priorityClassName }}
{{- end }}

{{/* Shared container fields. The output ends with the args list, so that the caller can append to it. */}}
{{- define "ctrlog.commonContainerSpec" -}}
{{- $web := .Values.web -}}
{{- $requiresAuthentication := or $web.basicAuth $web.tls.clientCertificate -}}
{{- if ne (empty $web.configSecret) (not (or $web.tls.enabled $requiresAuthentication)) }}
{{- fail "web.configSecret must be set together with web.tls.enabled or web.basicAuth, matching its web.yaml" }}
{{- end -}}
name: ctrlog
{{- with .Values.image }}
image: {{ empty .digest | ternary (printf "%s:%v" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
ports:
  - {name: metrics, containerPort: 10914}
{{- range $probe, $path := dict "livenessProbe" "/-/healthy" "readinessProbe" "/-/ready" }}
{{ $probe }}:
  {{- if $requiresAuthentication }}
  {{- /* Authentication covers every path, and a probe cannot use a Secret. */}}
  tcpSocket: {port: metrics}
  {{- else }}
  httpGet: {path: {{ $path }}, port: metrics, scheme: {{ ternary "HTTPS" "HTTP" $web.tls.enabled }}}
  {{- end }}
  timeoutSeconds: 5
{{- end }}
resources: {{ toJson .Values.resources }}
args:
  - serve
  - --web.listen-address=:10914
  - --state-dir=/var/lib/ctrlog
  - --rules=/etc/ctrlog/rules
  - --builtin={{ .Values.builtin }}
  {{- if $web.configSecret }}
  - --web.config.file=/etc/ctrlog/web/web.yaml
  {{- end }}
  {{- range .Values.extraArgs }}
  - {{ quote . }}
  {{- end }}
{{- end }}

{{- define "ctrlog.volumeMounts" -}}
- {name: state, mountPath: /var/lib/ctrlog}
- {name: rules, mountPath: /etc/ctrlog/rules, readOnly: true}
{{- if .Values.web.configSecret }}
- {name: web, mountPath: /etc/ctrlog/web, readOnly: true}
{{- end }}
{{- end }}

{{- define "ctrlog.volumes" -}}
- name: rules
  configMap: {name: {{ include "ctrlog.name" . }}-rules}
{{- with .Values.web.configSecret }}
- name: web
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end }}

{{/* Non-empty if the Deployment reads logs. */}}
{{- define "ctrlog.readsLogs" -}}
{{- if and .Values.api.logs (not .Values.nodes.enabled) }}true{{ end -}}
{{- end }}

{{/* The Deployment's namespaces, space-separated. Empty means all namespaces. */}}
{{- define "ctrlog.watchedNamespaces" -}}
{{- $names := join " " .Values.logs.namespaces -}}
{{- if not (regexMatch "[*?[{]" $names) }}
{{- $names }}
{{- else if not (or (has "*" .Values.logs.namespaces) .Values.nodes.enabled) }}
{{- fail "a Role needs a namespace's name; globs in logs.namespaces work only with nodes.enabled" }}
{{- end -}}
{{- end }}
