# A small cluster that runs a control loop: the loop's own cycles, every pair, every series, and probes of its own.
# deploy/loop-pod.yaml is the loop's side. The daemon keeps off the loop's GPU, unless you add mps.yaml.
loops:
  enabled: true
config:
  metrics:
    detail: full
  peers:
    fanout: all
    zones:
      rack1: ["gpu-[001-008]"]
      rack2: ["gpu-[009-016]"]
  rdma:
    traffic_class: 104
  loops:
    - {name: mirror, deadline: 500us, objective: 0.9999, max_miss_run: 2}
  probes:
    - {name: loop, size: 64, pace: 50us, burst: 16, deadline: 30us, objective: 0.9999}
    - {name: frame, size: 1048576, interval: 10s, burst: 4, deadline: 500us}
