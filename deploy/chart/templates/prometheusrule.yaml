{{- if .Values.prometheusRule.enabled }}
{{- $settings := .Values.prometheusRule }}
{{- $unmatchedOverrides := deepCopy $settings.alerts }}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "alerts/*.yaml" }}
{{- range $group := ($.Files.Get $path | fromYaml).groups }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
  {{- $override := get $settings.alerts $rule.alert | default dict }}
  {{- $_ := unset $unmatchedOverrides $rule.alert }}
  {{- $_ := mergeOverwrite $rule.labels $settings.alertLabels ($override.labels | default dict) }}
  {{- with $override.for }}{{ $_ := set $rule "for" . }}{{ end }}
  {{- if hasKey $override "threshold" }}
    {{- if not (contains "# threshold" $rule.expr) }}{{ fail (printf "%s has no threshold to change" $rule.alert) }}{{ end }}
    {{- $_ := set $rule "expr" (regexReplaceAll "[0-9.e]+ # threshold" $rule.expr (printf "%v # threshold" $override.threshold)) }}
  {{- end }}
  {{- with $settings.runbookBaseUrl }}{{ $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}{{ end }}
  {{- if dig "enabled" true $override }}{{ $rules = append $rules $rule }}{{ end }}
{{- end }}
{{- if $rules }}{{ $groups = append $groups (set $group "rules" $rules) }}{{ end }}
{{- end }}
{{- end }}
{{- range $name, $_ := $unmatchedOverrides }}{{ fail (printf "prometheusRule.alerts: no alert is named %s" $name) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "ctrlog.metadata" (list . "" $settings.labels) | nindent 2 }}
spec:
  groups: {{ toYaml $groups | nindent 4 }}
{{- end }}
