{{- /* A role and its binding. Arguments: the root context, a service account name, a namespace (empty for a ClusterRole) and RBAC rules. */}}
{{- define "ctrlog.roleAndBinding" }}
{{- $root := index . 0 }}
{{- $serviceAccountName := index . 1 }}
{{- $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s.%s" $serviceAccountName $root.Release.Namespace }}
{{- $metadata := include "ctrlog.metadata" (list $root "" dict) | fromYaml }}
{{- $metadata = set (omit $metadata "namespace") "name" $name }}
{{- if $namespace }}{{ $metadata = set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ toJson (index . 3) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $serviceAccountName }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}

{{- if .Values.api.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ctrlog.metadata" (list . "" dict) | nindent 2 }}
{{- $rules := list (fromYaml "{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}") }}
{{- if include "ctrlog.readsLogs" . }}
{{- $rules = append $rules (fromYaml "{apiGroups: [''], resources: [pods], verbs: [list, watch]}") }}
{{- $rules = append $rules (fromYaml "{apiGroups: [''], resources: [pods/log], verbs: [get]}") }}
{{- end }}
{{- range include "ctrlog.watchedNamespaces" . | splitList " " }}
{{- include "ctrlog.roleAndBinding" (list $ (include "ctrlog.name" $) . $rules) }}
{{- end }}
{{- end }}

{{- if .Values.nodes.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ctrlog.metadata" (list . "-node" dict) | nindent 2 }}
automountServiceAccountToken: false
{{- with .Values.nodes.openShiftSCC }}
{{- $rule := fromYaml "{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [use]}" }}
{{- include "ctrlog.roleAndBinding" (list $ (printf "%s-node" (include "ctrlog.name" $)) $.Release.Namespace (list (set $rule "resourceNames" (list .)))) }}
{{- end }}
{{- end }}
