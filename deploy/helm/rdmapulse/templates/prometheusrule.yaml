{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rdmapulse.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "rdmapulse.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  {{- include "rdmapulse.alertRules" (dict "root" . "file" "files/rules.yml") | nindent 2 }}
{{- end }}
