{{- if not .Values.key.existingSecret }}
{{- $name := include "rdmapulse.keySecret" . }}
{{- $present := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "key" "" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rdmapulse.labels" . | nindent 4 }}
  annotations:
    # Hosts outside the cluster may share the key, and key.existingSecret may come to name this Secret.
    helm.sh/resource-policy: keep
data:
  key: {{ $present | default (randBytes 32 | sha256sum | b64enc) | quote }}
{{- end }}
