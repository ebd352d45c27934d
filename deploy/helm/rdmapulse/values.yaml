image:
  # No image is published. Build deploy/Containerfile, push it, and name it here.
  repository: localhost/rdmapulse
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The daemon's config, with the keys of docs/reference/configuration.md. The chart sets the node's name, the listen
# addresses, and the paths of the key, the tokens, the state and the loops.
# A change restarts the pods, a few at a time.
config:
  rdma:
    wait_for_devices: true
  metrics:
    detail: fleet

# A label of the nodes whose value is their zone, such as Topograph's fabric.topograph.run/tier-0. Each pod reads it when
# it starts, so the chart gives the pods the right to read nodes.
zoneLabel: ""

configCheck:
  # Before an upgrade, a Job runs `rdmapulse check` on the new config with the new image. If that fails, nothing changes.
  enabled: true

key:
  # A Secret whose entry `key` is from `rdmapulse keygen`. Without it the chart makes a key, and keeps it.
  # Set it if you render with `helm template`, as Argo CD does: that would make a new key each time.
  existingSecret: ""

network:
  # host: the pod uses the host's interfaces, and so their GIDs.
  # secondary: it gets interfaces of its own from Multus, one for each of `attachments`.
  mode: host
  # NetworkAttachmentDefinitions, as NAME or NAMESPACE/NAME.
  attachments: []
  # Where both ports listen. On IPv6, "[::]".
  address: 0.0.0.0
  httpPort: 9785
  controlPort: 18585

rdma:
  # What the RDMA device plugin calls the NICs. Each entry asks for one, so a name may repeat.
  resources: [rdma/rdma_shared_device_a]

gpu:
  # Every GPU is visible, and none is taken from the scheduler. With false, the engine is `cpu`.
  enabled: true
  # "" where NVIDIA's runtime is the default one.
  runtimeClassName: nvidia
  # Asks the GPU Operator's NRI plugin for the GPUs, and uses no RuntimeClass.
  nri: false
  # Selects nodes by nvidia.com/gpu.deploy.client, so that GPU Operator 26.7 or later waits for the pod to leave
  # before it replaces the driver.
  operatorClient: false
  # Turns those two on where the cluster calls for them, and refuses a set-up in which no pod would get GPUs.
  # Helm must be allowed to read nodes, namespaces, RuntimeClasses and ClusterPolicies.
  detect: true
  # Lets a GPU ring a NIC's doorbell where the driver lacks PeerMappingOverride=1. It is close to root on the node.
  sysAdmin: false
  # Makes the pod a client of the node's MPS control daemon, so that its kernel takes no turn from a control loop.
  # The paths are those of NVIDIA's device plugin.
  mps:
    enabled: false
    # The control daemon's CUDA_MPS_PIPE_DIRECTORY. For one that runs on the host, that is /tmp/nvidia-mps by default.
    pipeHostPath: /run/nvidia/mps/nvidia.com/gpu/pipe
    # What the control daemon's pod has as /dev/shm.
    shmHostPath: /run/nvidia/mps/shm
    # For a control daemon that runs on the host. The pod then has the host's /dev/shm, and shmHostPath is not used.
    hostIPC: false

# Reads the cycles that control loops report through rdmapulse.h. Their pods mount the same folder.
loops:
  enabled: false
  # It must be on a tmpfs. The pod makes it, and lets every user write there.
  hostPath: /dev/shm/rdmapulse

http:
  # Secrets whose entry `token` is needed to read, and to reload or pause from another host.
  tokenSecret: ""
  adminTokenSecret: ""
  # A Secret with tls.crt and tls.key. The PodMonitor also needs ca.crt in it, and the name SERVICE.NAMESPACE.svc.
  tlsSecret: ""

state:
  # Where each node keeps its pauses and baselines. With "" they last as long as the pod.
  hostPath: /var/lib/rdmapulse-pod

# These need the Prometheus Operator. Its Prometheus may select them by label, such as release: prometheus.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# What the alerts link to. With "" the links start with docs/runbook.md and http://localhost:3000.
alerts:
  # The address of the runbook, which is docs/runbook.md.
  runbookUrl: ""
  # Grafana's base address, for links to the dashboards.
  grafanaUrl: ""

grafanaAlerts:
  # A ConfigMap of Grafana-managed alert rules, for Grafana's sidecar.
  enabled: false
  # Where the ConfigMap goes. Default: the release's namespace.
  namespace: ""
  # The UID of the Prometheus data source that the rules query.
  datasourceUid: prometheus
  # The labels by which the sidecar finds the ConfigMap.
  labels:
    grafana_alert: "1"

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  # Default: the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# There is no CPU limit, since a throttled thread would miss its pings.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 4Gi

# With neither of these and gpu.enabled, the pods run on nodes labelled nvidia.com/gpu.present=true.
# They always leave a node while NVIDIA's GPU Operator or Network Operator replaces a driver there.
nodeSelector: {}
affinity: {}
tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
priorityClassName: ""
# How many pods an update replaces at once.
maxUnavailable: 10%

podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
