{{/* An address from the values, which must be fit to stand in an alert's template. */}}
{{- define "rdmapulse.alertAddress" -}}
{{- if not (regexMatch `^https?://[\w.~:/@!&()*+,;=%\[\]-]+$` .text) -}}
{{- fail (printf "alerts.%s is %q; give an http or https address with no ?, #, quote or space" .key .text) -}}
{{- end -}}
{{- regexReplaceAll "/+$" .text "" -}}
{{- end -}}

{{/* A file of rules, whose alerts get the release's namespace and the addresses from the values. */}}
{{- define "rdmapulse.alertRules" -}}
{{- $root := .root -}}
{{- $rules := $root.Files.Get .file | required (print "this copy of the chart lacks " .file) | fromYaml -}}
{{- $links := list (list "runbookUrl" "runbook_url" "docs/runbook.md") (list "grafanaUrl" "dashboard_url" "http://localhost:3000") -}}
{{- range $group := $rules.groups -}}
{{- range $rule := $group.rules -}}
{{- if $rule.annotations -}}
{{- $_ := set $rule.labels "namespace" $root.Release.Namespace -}}
{{- range $links -}}
{{- $key := index . 0 -}}
{{- $annotation := index . 1 -}}
{{- $rest := get $rule.annotations $annotation | trimPrefix (index . 2) -}}
{{- with get $root.Values.alerts $key -}}
{{- $address := include "rdmapulse.alertAddress" (dict "key" $key "text" .) -}}
{{- $_ := set $rule.annotations $annotation (print $address $rest) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- with $rule.data -}}
{{- $_ := set (first .) "datasourceUid" $root.Values.grafanaAlerts.datasourceUid -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toYaml $rules -}}
{{- end -}}
