# Nodes without GPUs, or whose GPUs must never be stalled.
gpu:
  enabled: false
nodeSelector:
  feature.node.kubernetes.io/pci-15b3.present: "true"
