apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ctrlog.metadata" (list . "-rules" dict) | nindent 2 }}
data:
  {{- range $name, $file := .Values.rules }}
  {{- /* ctrlog reads only .yaml and .yml files from a directory. Each value is a string or a YAML mapping. */}}
  {{ regexMatch "\\.ya?ml$" $name | ternary $name (printf "%s.yaml" $name) }}: {{ kindIs "string" $file | ternary $file (toYaml $file) | toJson }}
  {{- end }}
