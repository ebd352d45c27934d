{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "rdmapulse.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "rdmapulse.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "rdmapulse.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      # The rules need the daemon's own labels under their own names.
      honorLabels: true
      # A node's series outlive its pod's name and address, and `up` names the node too.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: pod}
      {{- with .Values.http.tokenSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      {{- with .Values.http.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ include "rdmapulse.serviceHost" $ }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
{{- end }}
