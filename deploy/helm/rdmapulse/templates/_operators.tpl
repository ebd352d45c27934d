{{/*
How the pod gets its GPUs, and leaves them for a driver's upgrade, as YAML with the keys runtimeClassName, nri and client.
It follows the values, and with gpu.detect the cluster too. `helm template` sees no cluster.
*/}}
{{- define "rdmapulse.gpuAccess" -}}
{{- $gpu := .Values.gpu -}}
{{- if $gpu.enabled -}}
{{- $access := dict "nri" $gpu.nri "client" $gpu.operatorClient -}}
{{- $detect := and $gpu.detect (lookup "v1" "Namespace" "" "kube-system") -}}
{{- if and $detect (.Capabilities.APIVersions.Has "nvidia.com/v1/ClusterPolicy") -}}
{{- range (lookup "nvidia.com/v1" "ClusterPolicy" "" "").items -}}
{{- if dig "spec" "cdi" "nriPluginEnabled" false . -}}
{{- include "rdmapulse.requireNriNamespace" (dict "policy" . "namespace" $.Release.Namespace) -}}
{{- $_ := set $access "nri" true -}}
{{- end -}}
{{- end -}}
{{- $_ := set $access "client" (or $gpu.operatorClient (include "rdmapulse.allNodesHaveClientLabel" .)) -}}
{{- end -}}
{{- if and $gpu.runtimeClassName (not $access.nri) -}}
{{- if and $detect (not (lookup "node.k8s.io/v1" "RuntimeClass" "" $gpu.runtimeClassName)) -}}
{{- fail (printf "the cluster has no RuntimeClass %s, so no pod could be made; install NVIDIA's GPU Operator first, or set gpu.runtimeClassName to \"\" if NVIDIA's runtime is the default one, or gpu.enabled to false" $gpu.runtimeClassName) -}}
{{- end -}}
{{- $_ := set $access "runtimeClassName" $gpu.runtimeClassName -}}
{{- end -}}
{{- toYaml $access -}}
{{- end -}}
{{- end -}}

{{/* In a namespace that it has not been told of, the NRI plugin would start the pod without GPUs. */}}
{{- define "rdmapulse.requireNriNamespace" -}}
{{- $variable := "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES" -}}
{{- $allowed := list (dig "status" "namespace" "" .policy) -}}
{{- range dig "spec" "toolkit" "env" list .policy -}}
{{- if eq .name $variable -}}
{{- $allowed = concat $allowed (.value | default "" | nospace | splitList ",") -}}
{{- end -}}
{{- end -}}
{{- if not (has .namespace $allowed) -}}
{{- fail (printf "the GPU Operator's NRI plugin gives no GPUs to the namespace %s; add it to %s in the operator's toolkit.env" .namespace $variable) -}}
{{- end -}}
{{- end -}}

{{/* Not empty if selecting the GPU Operator's label for clients of the driver would leave out no node. */}}
{{- define "rdmapulse.allNodesHaveClientLabel" -}}
{{- $selector := include "rdmapulse.nodeSelector" . | fromYaml -}}
{{- $found := list -}}
{{- range (lookup "v1" "Node" "" "").items -}}
{{- $labels := .metadata.labels | default dict -}}
{{- if deepEqual $labels (merge (deepCopy $selector) $labels) -}}
{{- $found = append $found (hasKey $labels "nvidia.com/gpu.deploy.client") -}}
{{- end -}}
{{- end -}}
{{- if and $found (not (has false $found)) }}true{{ end -}}
{{- end -}}

{{/*
The user's affinity, less the nodes on which one of NVIDIA's operators is replacing a driver. The pod would hold that driver
open, and a drain does not evict it. A node that lacks these labels passes, so this needs no operator.
*/}}
{{- define "rdmapulse.affinity" -}}
{{- $rules := list (dict "key" "network.nvidia.com/operator.mofed.wait" "operator" "NotIn" "values" (list "true")) -}}
{{- if .Values.gpu.enabled -}}
{{- $paused := list "paused-for-driver-upgrade" "paused-for-mig-change" -}}
{{- range list "client" "device-plugin" -}}
{{- $rules = append $rules (dict "key" (print "nvidia.com/gpu.deploy." .) "operator" "NotIn" "values" $paused) -}}
{{- end -}}
{{- end -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $terms := dig "nodeAffinity" $required "nodeSelectorTerms" (list dict) $affinity -}}
{{- range $terms -}}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $rules) -}}
{{- end -}}
{{- toYaml (mergeOverwrite $affinity (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms)))) -}}
{{- end -}}
