apiVersion: v2
name: rdmapulse
description: Continuous GPU-initiated RDMA latency probe with a Prometheus endpoint
type: application
version: 0.4.0
appVersion: "0.4.0"
kubeVersion: ">=1.25.0-0"
keywords: [rdma, cuda, latency, prometheus, infiniband]
