apiVersion: v1
kind: Service
metadata:
  name: {{ include "rdmapulse.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rdmapulse.labels" . | nindent 4 }}
spec:
  # The name resolves to every pod. One that is not ready must stay in it, so that its peers report it down.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "rdmapulse.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.network.httpPort }}
    - name: control
      port: {{ .Values.network.controlPort }}
