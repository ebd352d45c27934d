# For kube-prometheus-stack, installed as the release `prometheus`.
podMonitor:
  enabled: true
  labels: {release: prometheus}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
dashboards:
  enabled: true
