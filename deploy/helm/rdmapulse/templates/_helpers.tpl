{{/* The name of every object. It leaves room for a suffix, and starts with a letter as a Service's must. */}}
{{- define "rdmapulse.name" -}}
{{- $release := .Release.Name | replace "." "-" -}}
{{- hasPrefix "rdmapulse" $release | ternary $release (print "rdmapulse-" $release) -}}
{{- end -}}

{{- define "rdmapulse.serviceHost" -}}
{{ include "rdmapulse.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "rdmapulse.keySecret" -}}
{{ .Values.key.existingSecret | default (print (include "rdmapulse.name" .) "-key") }}
{{- end -}}

{{- define "rdmapulse.selector" -}}
app.kubernetes.io/name: rdmapulse
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rdmapulse.labels" -}}
{{ include "rdmapulse.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "rdmapulse.nodeSelector" -}}
{{- if .Values.nodeSelector -}}
{{ toYaml .Values.nodeSelector }}
{{- else if and .Values.gpu.enabled (not .Values.affinity) -}}
nvidia.com/gpu.present: "true"
{{- end -}}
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
