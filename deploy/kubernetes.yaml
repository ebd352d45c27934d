# Made from the Helm chart by scripts/manifest. Set the image and the RDMA resource, then:
#
#   kubectl apply -f kubernetes.yaml
#   rdmapulse keygen | kubectl -n rdmapulse create secret generic rdmapulse-key --from-file=key=/dev/stdin
#
# The pods wait for that Secret. It is not in this file, so applying the file again never changes the key.
#
# Before you put a new config into the ConfigMap, have a running pod check it:
#
#   kubectl -n rdmapulse exec -i daemonset/rdmapulse -- rdmapulse check --config /dev/stdin <rdmapulse.toml
apiVersion: v1
kind: Namespace
metadata:
  name: rdmapulse
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rdmapulse
  namespace: "rdmapulse"
  labels:
    app.kubernetes.io/name: rdmapulse
    app.kubernetes.io/instance: "rdmapulse"
    app.kubernetes.io/version: "0.4.0"
data:
  rdmapulse.toml: |
    state_dir = "/var/lib/rdmapulse"

    [control]
    key_file = "/etc/rdmapulse/secrets/key"
    listen = "0.0.0.0:18585"

    [http]
    listen = "0.0.0.0:9785"

    [metrics]
    detail = "fleet"

    [peers]
    dns = "rdmapulse.rdmapulse.svc:18585"

    [rdma]
    wait_for_devices = true

---
apiVersion: v1
kind: Service
metadata:
  name: rdmapulse
  namespace: "rdmapulse"
  labels:
    app.kubernetes.io/name: rdmapulse
    app.kubernetes.io/instance: "rdmapulse"
    app.kubernetes.io/version: "0.4.0"
spec:
  # The name resolves to every pod. One that is not ready must stay in it, so that its peers report it down.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: rdmapulse
    app.kubernetes.io/instance: "rdmapulse"
  ports:
    - name: http
      port: 9785
    - name: control
      port: 18585

---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdmapulse
  namespace: "rdmapulse"
  labels:
    app.kubernetes.io/name: rdmapulse
    app.kubernetes.io/instance: "rdmapulse"
    app.kubernetes.io/version: "0.4.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdmapulse
      app.kubernetes.io/instance: "rdmapulse"
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: rdmapulse
        app.kubernetes.io/name: rdmapulse
        app.kubernetes.io/version: 0.4.0
      annotations:
        checksum/config: "eba3624f7054f6a6924d81f0dacd2042601cf9b080e4599f9da5e722c8924a61"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      tolerations:
        - effect: NoSchedule
          key: nvidia.com/gpu
          operator: Exists
      runtimeClassName: "nvidia"
      # The daemon does not exit while its kernel runs.
      terminationGracePeriodSeconds: 30
      nodeSelector:
        nvidia.com/gpu.present: "true"
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: network.nvidia.com/operator.mofed.wait
                operator: NotIn
                values:
                - "true"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.device-plugin
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
      containers:
        - name: rdmapulse
          image: "localhost/rdmapulse:0.4.0"
          imagePullPolicy: IfNotPresent
          args: [run, --config, /etc/rdmapulse/config/rdmapulse.toml]
          env:
            - name: RDMAPULSE_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: compute,utility
            - name: CUDA_CACHE_PATH
              value: /tmp/cuda
          ports:
            - name: http
              containerPort: 9785
            - name: control
              containerPort: 18585
          startupProbe:
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
              scheme: HTTP
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 4Gi
              rdma/rdma_shared_device_a: 1
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            # Kubernetes gives added capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            capabilities:
              drop: [ALL]
              add: [IPC_LOCK]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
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
      volumes:
        - name: config
          configMap:
            name: rdmapulse
        - name: secrets
          projected:
            defaultMode: 256
            sources:
              - secret:
                  name: "rdmapulse-key"
                  items: [{key: key, path: key}]
        - name: state
          hostPath:
            path: "/var/lib/rdmapulse-pod"
            type: DirectoryOrCreate
        - name: tmp
          emptyDir: {}
