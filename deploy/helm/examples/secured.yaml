# Your own key, tokens and TLS. Make these Secrets first.
key:
  existingSecret: fabric-key
http:
  tokenSecret: rdmapulse-token
  adminTokenSecret: rdmapulse-admin-token
  tlsSecret: rdmapulse-tls
podMonitor:
  enabled: true
