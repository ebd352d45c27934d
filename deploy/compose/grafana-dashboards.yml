apiVersion: 1
providers:
  - name: rdmapulse
    folder: rdmapulse
    type: file
    options:
      path: /etc/grafana/dashboards
