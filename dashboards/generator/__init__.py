"""The one source of the dashboards and the Prometheus rules."""
