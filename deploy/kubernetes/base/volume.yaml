apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: somd
spec:
  # Add a storageClassName that supports multi-node mounts, fsync, rename and flock.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
