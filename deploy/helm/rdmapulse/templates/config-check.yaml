{{- define "rdmapulse.checkPod" -}}
metadata:
  # They differ from the daemon's, so that this pod is nobody's peer.
  labels:
    {{- $labels := dict "app.kubernetes.io/name" "rdmapulse-check" "app.kubernetes.io/instance" .Release.Name }}
    {{- merge $labels .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    # The ConfigMap still holds the old config.
    rdmapulse.toml: {{ include "rdmapulse.config" . | toJson }}
spec:
  restartPolicy: Never
  {{- include "rdmapulse.podSettings" . | nindent 2 }}
  {{- with include "rdmapulse.nodeSelector" . }}
  nodeSelector:
    {{- . | nindent 4 }}
  {{- end }}
  {{- with (.Values.affinity).nodeAffinity }}
  affinity:
    nodeAffinity:
      {{- toYaml . | nindent 6 }}
  {{- end }}
  containers:
    - name: check
      {{- include "rdmapulse.shortContainer" . | nindent 6 }}
      {{- if not .Values.key.existingSecret }}
      # The chart's own Secret may not exist yet, so a key is made in its place.
      command: [sh, -c, 'umask 77 && rdmapulse keygen >/tmp/key && RDMAPULSE_CONTROL__KEY_FILE=/tmp/key exec rdmapulse "$@"', sh]
      {{- end }}
      args: [check, --config, /etc/rdmapulse/config/rdmapulse.toml]
      env:
        {{- include "rdmapulse.nodeVariable" . | nindent 8 }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumeMounts:
        {{- include "rdmapulse.volumeMounts" . | nindent 8 }}
  volumes:
    - name: config
      downwardAPI:
        items:
          - path: rdmapulse.toml
            fieldRef:
              fieldPath: metadata.annotations['rdmapulse.toml']
    {{- include "rdmapulse.volumes" (dict "keySecret" .Values.key.existingSecret "Values" .Values) | nindent 4 }}
{{- end -}}

{{- if (.Values.configCheck).enabled }}
{{- $pod := include "rdmapulse.checkPod" . }}
# Before an upgrade changes anything, the new image checks the new config.
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each different one has its own name.
  name: {{ include "rdmapulse.name" . | trunc 48 }}-check-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rdmapulse.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  # A missing image or Secret fails the upgrade too, within Helm's five minutes.
  activeDeadlineSeconds: 280
  ttlSecondsAfterFinished: 3600
  template:
    {{- $pod | nindent 4 }}
{{- end }}
