# Stand-ins for the Prometheus Operator's definitions, with only the fields that the chart may use.
# RDMAPULSE_TEST_CRDS names a file or folder with the real ones instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  names: {kind: PodMonitor, plural: podmonitors}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [selector]
              properties:
                jobLabel: &text {type: string}
                selector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: *text}
                podMetricsEndpoints:
                  type: array
                  items:
                    type: object
                    properties:
                      port: *text
                      interval: *text
                      scheme: {type: string, enum: [http, https]}
                      honorLabels: {type: boolean}
                      relabelings:
                        type: array
                        items:
                          type: object
                          properties:
                            action: {type: string, enum: [replace, labeldrop]}
                            sourceLabels: {type: array, items: *text}
                            targetLabel: *text
                            regex: *text
                      authorization:
                        type: object
                        properties:
                          credentials: &entry {type: object, required: [key], properties: {name: *text, key: *text}}
                      tlsConfig:
                        type: object
                        properties:
                          serverName: *text
                          ca: {type: object, properties: {secret: *entry}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: prometheusrules.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  names: {kind: PrometheusRule, plural: prometheusrules}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                groups:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: &text {type: string}
                      interval: *text
                      rules:
                        type: array
                        items:
                          type: object
                          required: [expr]
                          properties:
                            alert: *text
                            record: *text
                            expr: {x-kubernetes-int-or-string: true}
                            for: *text
                            keep_firing_for: *text
                            labels: {type: object, additionalProperties: *text}
                            annotations: {type: object, additionalProperties: *text}
