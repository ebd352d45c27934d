{{/* The daemon's config: the user's keys, and those that follow from the rest of the pod. */}}
{{- define "rdmapulse.config" -}}
{{- $network := .Values.network -}}
{{- $http := dict "listen" (printf "%s:%d" $network.address (int $network.httpPort)) -}}
{{- if .Values.http.tokenSecret -}}
{{- $_ := set $http "token_file" "/etc/rdmapulse/secrets/token" -}}
{{- end -}}
{{- if .Values.http.adminTokenSecret -}}
{{- $_ := set $http "admin_token_file" "/etc/rdmapulse/secrets/admin-token" -}}
{{- end -}}
{{- if .Values.http.tlsSecret -}}
{{- $_ := set $http "tls_cert_file" "/etc/rdmapulse/secrets/tls.crt" -}}
{{- $_ := set $http "tls_key_file" "/etc/rdmapulse/secrets/tls.key" -}}
{{- end -}}
{{- $control := dict "listen" (printf "%s:%d" $network.address (int $network.controlPort)) -}}
{{- $_ := set $control "key_file" "/etc/rdmapulse/secrets/key" -}}
{{- $peers := dict "dns" (printf "%s:%d" (include "rdmapulse.serviceHost" .) (int $network.controlPort)) -}}
{{- $config := dict "state_dir" "/var/lib/rdmapulse" "http" $http "control" $control "peers" $peers -}}
{{- if (.Values.loops).enabled -}}
{{- $_ := set $config "loop_dir" "/run/rdmapulse" -}}
{{- else if .Values.config.loops -}}
{{- fail "config.loops names loops that the pod cannot see; set loops.enabled" -}}
{{- end -}}
{{- if not .Values.gpu.enabled -}}
{{- $_ := set $config "gpu" (dict "engine" "cpu") -}}
{{- end -}}
{{- include "rdmapulse.toml" (mergeOverwrite $config (deepCopy .Values.config)) | trim -}}
{{- end -}}

{{/* Helm's toToml writes the 8 of a values file as 8.0, which is no integer. */}}
{{- define "rdmapulse.toml" -}}
{{- include "rdmapulse.tomlLines" (omit . "probes" "loops" | dict "tables" false "entries") -}}
{{- range $name, $table := . -}}
{{- if kindIs "map" $table -}}
{{- printf "\n\n[%s]" (include "rdmapulse.tomlKey" $name) -}}
{{- include "rdmapulse.tomlLines" (dict "tables" true "entries" $table) -}}
{{- end -}}
{{- end -}}
{{- range $name, $tables := pick . "probes" "loops" -}}
{{- range $tables -}}
{{- printf "\n\n[[%s]]" $name -}}
{{- include "rdmapulse.tomlLines" (dict "tables" true "entries" .) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* A line for each of .entries that is not null; for those that are maps only with .tables. */}}
{{- define "rdmapulse.tomlLines" -}}
{{- range $key, $value := .entries -}}
{{- if and (not (kindIs "invalid" $value)) (or $.tables (not (kindIs "map" $value))) -}}
{{- printf "\n%s = %s" (include "rdmapulse.tomlKey" $key) (include "rdmapulse.tomlValue" $value) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "rdmapulse.tomlKey" -}}
{{- regexMatch "^[A-Za-z0-9_-]+$" . | ternary . (toJson .) -}}
{{- end -}}

{{/* Strings, numbers and lists of them are spelt as in JSON. */}}
{{- define "rdmapulse.tomlValue" -}}
{{- if kindIs "map" . -}}
{{- $lines := include "rdmapulse.tomlLines" (dict "tables" true "entries" .) | trim -}}
{{- printf "{ %s }" (replace "\n" ", " $lines) -}}
{{- else -}}
{{- toJson . -}}
{{- end -}}
{{- end -}}
