# The demo, with Prometheus, Alertmanager and Grafana. It needs no GPU and no RDMA device.
#
#   docker compose -f deploy/compose/compose.yaml up --build
#
# FAULT (none, tail-spike, dead-link, adaptive-routing), AFTER and FOR choose what is injected, and when.
# Nothing here asks for a password, so every port is published on loopback only.
name: rdmapulse

services:
  demo:
    build:
      context: ../..
      dockerfile: deploy/Containerfile
    command: [demo, --listen, "0.0.0.0:9785", --inject, "${FAULT:-tail-spike}", --after, "${AFTER:-5m}", --for, "${FOR:-10m}"]
    environment:
      # The status page's buttons arrive from the bridge, which is another host to the demo.
      RDMAPULSE_HTTP__REMOTE_ADMIN: "true"
    ports: ["127.0.0.1:9785:9785"]
    read_only: true
    cap_drop: [ALL]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro,z
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro,z
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes:
      - ../prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro,z
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      # The dashboards hide the emulated NIC unless asked.
      GF_USERS_HOME_PAGE: /d/rdmapulse-slo?var-hide=nothing
    volumes:
      - ./grafana-datasources.yml:/etc/grafana/provisioning/datasources/rdmapulse.yml:ro,z
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/rdmapulse.yml:ro,z
      - ../grafana/alerts.yml:/etc/grafana/provisioning/alerting/rdmapulse.yml:ro,z
      - ../../dashboards:/etc/grafana/dashboards:ro,z
    ports: ["127.0.0.1:3000:3000"]
