global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: rdmapulse
    static_configs:
      - targets: ["demo:9785"]
