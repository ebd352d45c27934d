apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rdmapulse.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rdmapulse.labels" . | nindent 4 }}
data:
  rdmapulse.toml: |
    {{- include "rdmapulse.config" . | nindent 4 }}
