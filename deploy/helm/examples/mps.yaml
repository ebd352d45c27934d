# Where NVIDIA's device plugin shares the GPUs by MPS, the daemon runs beside the other clients and takes no turn from them.
# They must run as user 0, as the daemon does: the server serves one user, and the others would wait.
gpu:
  mps:
    enabled: true
