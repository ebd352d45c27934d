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
