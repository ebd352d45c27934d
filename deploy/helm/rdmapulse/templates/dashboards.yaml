{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $file := base $path | trimPrefix "rdmapulse-" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rdmapulse.name" $ }}-dashboard-{{ trimSuffix ".json" $file }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "rdmapulse.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  # The sidecar puts the files of every chart in one folder.
  rdmapulse-{{ $file }}: |
    {{- $.Files.Get $path | nindent 4 }}
{{- else }}
{{- fail "this copy of the chart lacks files/dashboards" }}
{{- end }}
{{- end }}
