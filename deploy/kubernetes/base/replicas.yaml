apiVersion: apps/v1
kind: Deployment
metadata:
  name: somd-replicas
spec:
  replicas: 3
  minReadySeconds: 30 # Lets DNS caches pick up a new pod before the next old pod terminates.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/component: replica
  template:
    metadata:
      labels:
        app.kubernetes.io/component: replica
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: replica
      containers:
        - name: somd
          # A terminating pod keeps serving until its endpoint has been removed.
          args: [--read-only, --shutdown-delay=10, --shutdown-timeout=10]
          resources:
            limits: { cpu: "2", memory: 2Gi }
          volumeMounts:
            - { name: data, mountPath: /var/lib/somd, readOnly: true }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: somd, readOnly: true }
---
# Headless, so that dns:///somd-replicas:50051 resolves to every pod. A cluster IP would route all
# calls from a client to one pod.
apiVersion: v1
kind: Service
metadata:
  name: somd-replicas
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/component: replica
  ports:
    - { name: grpc, port: 50051 }
    - { name: http, port: 8080 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: somd-replicas
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: replica
