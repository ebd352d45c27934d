{{- if .Values.grafanaAlerts.enabled }}
{{- if not (regexMatch `^[\w-]{1,40}$` .Values.grafanaAlerts.datasourceUid) }}
{{- fail "grafanaAlerts.datasourceUid must be the UID of a data source: up to 40 letters, digits, - and _" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rdmapulse.name" . }}-grafana-alerts
  namespace: {{ .Values.grafanaAlerts.namespace | default .Release.Namespace | quote }}
  labels:
    {{- merge (include "rdmapulse.labels" . | fromYaml) .Values.grafanaAlerts.labels | toYaml | nindent 4 }}
data:
  # The sidecar puts the files of every chart in one folder.
  rdmapulse-alerts.yaml: |
    {{- include "rdmapulse.alertRules" (dict "root" . "file" "files/grafana-alerts.yml") | nindent 4 }}
{{- end }}
