# The `gpu` engine where the driver cannot be loaded with PeerMappingOverride=1.
gpu:
  sysAdmin: true
