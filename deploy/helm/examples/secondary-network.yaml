# Pods with RDMA interfaces of their own, from Multus: here one SR-IOV function on each of two rails.
# With macvlan or IPoIB attachments, keep the shared device plugin's resource instead.
network:
  mode: secondary
  attachments: [rail-a, rail-b]
rdma:
  resources: [nvidia.com/rail_a, nvidia.com/rail_b]
