# Unlike a Deployment, a StatefulSet starts no second pod while the first may still be running.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: somd-writer
spec:
  replicas: 1
  serviceName: somd-writer
  selector:
    matchLabels:
      app.kubernetes.io/component: writer
  template:
    metadata:
      labels:
        app.kubernetes.io/component: writer
    spec:
      containers:
        - name: somd
          args: [--shutdown-timeout=20]
          resources: # somd derives --threads and --max-memory from these limits.
            limits: { cpu: "4", memory: 4Gi }
          volumeMounts:
            - { name: data, mountPath: /var/lib/somd }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: somd }
---
apiVersion: v1
kind: Service
metadata:
  name: somd-writer
spec:
  selector:
    app.kubernetes.io/component: writer
  ports:
    - { name: grpc, port: 50051 }
    - { name: http, port: 8080 }
