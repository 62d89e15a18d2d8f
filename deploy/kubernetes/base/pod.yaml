# Pod settings shared by the writer and the replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set SOMD_* variables, which somd reads as flags.
      terminationGracePeriodSeconds: 30 # Exceeds --shutdown-delay plus --shutdown-timeout.
      securityContext:
        # Stored files are readable only by their owner, so all pods run as the same user.
        runAsUser: 10001
        runAsGroup: 10001
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: somd
          image: somd
          env:
            - { name: SOMD_TOKEN_FILE, value: /etc/somd/tokens/tokens }
            - { name: SOMD_LOG_FORMAT, value: json }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: http, containerPort: 8080 }
          # The port opens once the models are loaded, which may take up to ten minutes.
          startupProbe:
            grpc: { port: 50051 }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            grpc: { port: 50051 }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            grpc: { port: 50051 }
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: tokens, mountPath: /etc/somd/tokens, readOnly: true }
      volumes:
        - name: tokens
          secret: { secretName: somd-tokens, defaultMode: 288 } # 0440
