# A control loop's pod, which reports to the rdmapulse pod of its node. Install the chart with loops.enabled, and set the
# images and the command here. Because of the host path, the namespace needs pod-security.kubernetes.io/enforce=privileged.
apiVersion: v1
kind: Pod
metadata:
  name: control-loop
spec:
  automountServiceAccountToken: false
  nodeSelector:
    nvidia.com/gpu.present: "true"
  initContainers:
    # The kubelet makes the folder for root alone. The rdmapulse pod opens it too, but the loop may start first.
    - name: share-loop-folder
      image: localhost/control-loop
      imagePullPolicy: IfNotPresent
      command: [sh, -c, "[ -k /run/rdmapulse ] || chmod 1777 /run/rdmapulse"]
      securityContext:
        runAsUser: 0
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: loops
          mountPath: /run/rdmapulse
  containers:
    - name: loop
      image: localhost/control-loop
      imagePullPolicy: IfNotPresent
      command: [loop, mirror, "86400"]
      env:
        # It is not under /dev/shm, since NVIDIA's device plugin mounts its own there for MPS.
        - name: RDMAPULSE_LOOP_DIR
          value: /run/rdmapulse
      securityContext:
        # Make this 0 if the daemon is to join the loop's MPS server, which serves one user.
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: loops
          mountPath: /run/rdmapulse
  volumes:
    - name: loops
      hostPath:
        # The chart's loops.hostPath.
        path: /dev/shm/rdmapulse
        type: DirectoryOrCreate
