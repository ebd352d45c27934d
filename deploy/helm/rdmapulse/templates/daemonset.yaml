{{- $secondary := eq .Values.network.mode "secondary" }}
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
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- if not $secondary }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- if and $mps.enabled $mps.hostIPC }}
      hostIPC: true
      {{- end }}
      {{- if and .Values.gpu.enabled .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ .Values.gpu.runtimeClassName | quote }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The daemon does not exit while its kernel runs.
      terminationGracePeriodSeconds: 30
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with include "rdmapulse.nodeSelector" . }}
      nodeSelector:
        {{- . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if (.Values.loops).enabled }}
      initContainers:
        # The kubelet makes the folder for root alone. One that is sticky is shared already, and may be another user's.
        - name: share-loop-folder
          {{- include "rdmapulse.shortContainer" . | nindent 10 }}
          command: [sh, -c, "[ -k /run/rdmapulse ] || chmod 1777 /run/rdmapulse"]
          volumeMounts:
            - name: loops
              mountPath: /run/rdmapulse
      {{- end }}
      containers:
        - name: rdmapulse
          {{- include "rdmapulse.image" . | nindent 10 }}
          {{- if $mountsMpsShm }}
          # NVIDIA's MPS pod mounts new shared memory each time it starts, and only a new container can see that.
          command:
            - sh
            - -c
            - |
              {
                while [ /dev/shm -ef "/run/mps/host/$0" ]; do sleep 5; done
                echo "the shared memory of MPS was replaced, so this container restarts" >&2
                kill ${$}
              } &
              exec rdmapulse "$@"
            - {{ base $mps.shmHostPath | quote }}
          {{- end }}
          args: [run, --config, /etc/rdmapulse/config/rdmapulse.toml]
          env:
            - name: RDMAPULSE_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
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
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "rdmapulse.name" . }}
        - name: secrets
          projected:
            defaultMode: 256
            sources:
              - secret:
                  name: {{ include "rdmapulse.keySecret" . | quote }}
                  items: [{key: key, path: key}]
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
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
