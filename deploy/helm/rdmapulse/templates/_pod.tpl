{{/* Parts of the daemon's pod, and of the pod that checks its config. */}}

{{- define "rdmapulse.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- if eq .Values.network.mode "host" }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "rdmapulse.nodeVariable" -}}
- name: RDMAPULSE_NODE
  valueFrom:
    fieldRef:
      fieldPath: spec.nodeName
{{- end -}}

{{- define "rdmapulse.volumeMounts" -}}
- name: config
  mountPath: /etc/rdmapulse/config
  readOnly: true
- name: secrets
  mountPath: /etc/rdmapulse/secrets
  readOnly: true
- name: state
  mountPath: /var/lib/rdmapulse
- name: tmp
  mountPath: /tmp
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The volumes of those mounts, but for the config. It takes .Values, and .keySecret, which may be empty. */}}
{{- define "rdmapulse.volumes" -}}
- name: secrets
  projected:
    defaultMode: 256
    sources:
      {{- with .keySecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: key, path: key}]
      {{- end }}
      {{- with .Values.http.tokenSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: token, path: token}]
      {{- end }}
      {{- with .Values.http.adminTokenSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: token, path: admin-token}]
      {{- end }}
      {{- with .Values.http.tlsSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
      {{- end }}
- name: state
  {{- with .Values.state.hostPath }}
  hostPath:
    path: {{ quote . }}
    type: DirectoryOrCreate
  {{- else }}
  emptyDir: {}
  {{- end }}
- name: tmp
  emptyDir: {}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The pod's resources, with one of each RDMA resource for each time that it is listed. */}}
{{- define "rdmapulse.resources" -}}
{{- $devices := dict -}}
{{- range .Values.rdma.resources -}}
{{- $_ := set $devices . (add1 (get $devices . | default 0)) -}}
{{- end -}}
{{- toYaml (mergeOverwrite (deepCopy .Values.resources) (dict "limits" $devices)) -}}
{{- end -}}

{{- define "rdmapulse.probe" -}}
httpGet:
  path: {{ .path }}
  port: http
  scheme: {{ if .Values.http.tlsSecret }}HTTPS{{ else }}HTTP{{ end }}
periodSeconds: 10
timeoutSeconds: 5
failureThreshold: {{ .failures }}
{{- end -}}

{{- define "rdmapulse.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* A container's security context. It takes the list of capabilities to add. */}}
{{- define "rdmapulse.securityContext" -}}
# Kubernetes gives added capabilities to no other user.
runAsUser: 0
runAsGroup: 0
capabilities:
  drop: [ALL]
  {{- with . }}
  add: [{{ join ", " . }}]
  {{- end }}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
seccompProfile:
  type: RuntimeDefault
{{- end -}}

{{/* What a container that runs a short command has in common with the others. It asks for no device. */}}
{{- define "rdmapulse.shortContainer" -}}
{{ include "rdmapulse.image" . }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- range $kind, $amounts := .Values.resources }}
  {{ $kind }}: {{ pick ($amounts | default dict) "cpu" "memory" | toJson }}
  {{- end }}
securityContext:
  {{- include "rdmapulse.securityContext" list | nindent 2 }}
{{- end -}}
