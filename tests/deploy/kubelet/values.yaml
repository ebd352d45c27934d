# The chart's defaults, with the options for a control loop, and a probe that is patient enough for an emulated machine.
loops:
  enabled: true
gpu:
  mps:
    enabled: true
podMonitor:
  enabled: true
config:
  metrics:
    detail: full
  rdma:
    devices: [rxe0]
  peers:
    static: ["192.0.2.2:18586"]
  baseline:
    learn: 30s
    window: 30s
  loops:
    - {name: mirror, deadline: 100ms}
  probes:
    - {name: write, burst: 8, deadline: 100ms, timeout: 500ms}
