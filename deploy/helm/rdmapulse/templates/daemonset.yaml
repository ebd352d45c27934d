{{- $secondary := eq .Values.network.mode "secondary" }}
{{- $access := include "rdmapulse.gpuAccess" . | fromYaml }}
{{- $waitsForToolkit := and (or $access.nri $access.client) (not $access.runtimeClassName) }}
{{- $mps := .Values.gpu.mps | default dict }}
{{- $mountsMpsShm := and $mps.enabled (not $mps.hostIPC) }}
{{- if and $secondary (not .Values.network.attachments) }}
{{- fail "network.mode is secondary, but network.attachments is empty; list the NetworkAttachmentDefinitions of the RDMA network" }}
{{- else if and (not $secondary) .Values.network.attachments }}
{{- fail "a pod on the host's network gets no network.attachments; set network.mode to secondary" }}
{{- else if eq (int .Values.network.httpPort) (int .Values.network.controlPort) }}
{{- fail "network.httpPort and network.controlPort are the same; change one" }}
{{- else if and $mps.enabled (not .Values.gpu.enabled) }}
{{- fail "gpu.mps.enabled needs a GPU; set gpu.enabled too, or neither" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "rdmapulse.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rdmapulse.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "rdmapulse.selector" . | nindent 6 }}
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- merge (include "rdmapulse.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "rdmapulse.config" . | sha256sum | quote }}
        {{- if $secondary }}
        k8s.v1.cni.cncf.io/networks: {{ join "," .Values.network.attachments | quote }}
        {{- end }}
        {{- if $access.nri }}
        nvidia.cdi.k8s.io/container.rdmapulse: management.nvidia.com/gpu=all
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "rdmapulse.podSettings" . | nindent 6 }}
      {{- if .Values.zoneLabel }}
      serviceAccountName: {{ include "rdmapulse.name" . }}
      {{- end }}
      {{- if and $mps.enabled $mps.hostIPC }}
      hostIPC: true
      {{- end }}
      {{- with $access.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      # The daemon does not exit while its kernel runs.
      terminationGracePeriodSeconds: 30
      {{- $nodeSelector := include "rdmapulse.nodeSelector" . | fromYaml }}
      {{- if $access.client }}
      {{- $_ := set $nodeSelector "nvidia.com/gpu.deploy.client" "true" }}
      {{- end }}
      {{- with $nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- include "rdmapulse.affinity" . | nindent 8 }}
      {{- if or (.Values.loops).enabled $waitsForToolkit .Values.zoneLabel }}
      initContainers:
        {{- with .Values.zoneLabel }}
        # Only this container gets a token for the Kubernetes API.
        - name: read-zone
          {{- include "rdmapulse.shortContainer" $ | nindent 10 }}
          command: [sh, -c, 'exec rdmapulse node-label "$@" >/tmp/zone', sh]
          args:
            - --token-file=/run/kubernetes/token
            - --ca-file=/run/kubernetes/ca.crt
            - https://kubernetes.default.svc
            - $(RDMAPULSE_NODE)
            - {{ quote . }}
          env:
            {{- include "rdmapulse.nodeVariable" $ | nindent 12 }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
            - name: kubernetes
              mountPath: /run/kubernetes
              readOnly: true
        {{- end }}
        {{- if (.Values.loops).enabled }}
        # The kubelet makes the folder for root alone. One that is sticky is shared already, and may be another user's.
        - name: share-loop-folder
          {{- include "rdmapulse.shortContainer" . | nindent 10 }}
          command: [sh, -c, "[ -k /run/rdmapulse ] || chmod 1777 /run/rdmapulse"]
          volumeMounts:
            - name: loops
              mountPath: /run/rdmapulse
        {{- end }}
        {{- if $waitsForToolkit }}
        # With no RuntimeClass to hold it back, a container that is made before NVIDIA's toolkit is ready would get no GPUs.
        - name: wait-for-toolkit
          {{- include "rdmapulse.shortContainer" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              trap 'exit 1' TERM
              echo "waiting for the GPU Operator to validate its toolkit on this node"
              until [ -e /run/nvidia/validations/toolkit-ready ]; do sleep 2; done
          volumeMounts:
            - name: validations
              mountPath: /run/nvidia/validations
              readOnly: true
        {{- end }}
      {{- end }}
      containers:
        - name: rdmapulse
          {{- include "rdmapulse.image" . | nindent 10 }}
          {{- if or $mountsMpsShm .Values.zoneLabel }}
          command:
            - sh
            - -c
            - |
              {{- if .Values.zoneLabel }}
              zone=`cat /tmp/zone`
              [ -z "$zone" ] || export RDMAPULSE_ZONE="$zone"
              {{- end }}
              {{- if $mountsMpsShm }}
              # NVIDIA's MPS pod mounts new shared memory each time it starts, and only a new container can see that.
              {
                while [ /dev/shm -ef "/run/mps/host/$0" ]; do sleep 5; done
                echo "the shared memory of MPS was replaced, so this container restarts" >&2
                kill ${$}
              } &
              {{- end }}
              exec rdmapulse "$@"
            - {{ base ($mps.shmHostPath | default "sh") | quote }}
          {{- end }}
          args: [run, --config, /etc/rdmapulse/config/rdmapulse.toml]
          env:
            {{- include "rdmapulse.nodeVariable" . | nindent 12 }}
            {{- if .Values.gpu.enabled }}
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: compute,utility
            - name: CUDA_CACHE_PATH
              value: /tmp/cuda
            {{- end }}
            {{- if $mps.enabled }}
            - name: CUDA_MPS_PIPE_DIRECTORY
              value: /run/mps/pipe
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.network.httpPort }}
            - name: control
              containerPort: {{ .Values.network.controlPort }}
          startupProbe:
            {{- include "rdmapulse.probe" (dict "path" "/healthz" "failures" 30 "Values" .Values) | nindent 12 }}
          livenessProbe:
            {{- include "rdmapulse.probe" (dict "path" "/healthz" "failures" 12 "Values" .Values) | nindent 12 }}
          readinessProbe:
            {{- include "rdmapulse.probe" (dict "path" "/readyz" "failures" 3 "Values" .Values) | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- include "rdmapulse.resources" . | nindent 12 }}
          securityContext:
            {{- $capabilities := list "IPC_LOCK" (and .Values.gpu.sysAdmin "SYS_ADMIN") | compact }}
            {{- include "rdmapulse.securityContext" $capabilities | nindent 12 }}
          volumeMounts:
            {{- include "rdmapulse.volumeMounts" . | nindent 12 }}
            {{- if (.Values.loops).enabled }}
            - name: loops
              mountPath: /run/rdmapulse
              readOnly: true
            {{- end }}
            {{- if $mps.enabled }}
            - name: mps-pipe
              mountPath: /run/mps/pipe
            {{- end }}
            {{- if $mountsMpsShm }}
            - name: mps-shm
              mountPath: /dev/shm
            - name: mps-host
              mountPath: /run/mps/host
              mountPropagation: HostToContainer
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "rdmapulse.name" . }}
        {{- include "rdmapulse.volumes" (dict "keySecret" (include "rdmapulse.keySecret" .) "Values" .Values) | nindent 8 }}
        {{- if .Values.zoneLabel }}
        - name: kubernetes
          projected:
            defaultMode: 256
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
        {{- if (.Values.loops).enabled }}
        - name: loops
          hostPath: {path: {{ quote .Values.loops.hostPath }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $mps.enabled }}
        - name: mps-pipe
          hostPath: {path: {{ quote $mps.pipeHostPath }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $mountsMpsShm }}
        - name: mps-shm
          hostPath: {path: {{ quote $mps.shmHostPath }}, type: DirectoryOrCreate}
        - name: mps-host
          hostPath: {path: {{ dir $mps.shmHostPath | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $waitsForToolkit }}
        - name: validations
          hostPath: {path: /run/nvidia/validations, type: DirectoryOrCreate}
        {{- end }}
