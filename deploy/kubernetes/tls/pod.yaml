apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: somd
          env:
            - { name: SOMD_TLS_CERT, value: /etc/somd/tls/tls.crt }
            - { name: SOMD_TLS_KEY, value: /etc/somd/tls/tls.key }
          # The kubelet's gRPC probes do not support TLS.
          startupProbe:
            grpc: null
            httpGet: { scheme: HTTPS, port: http, path: /v2/health/ready }
          readinessProbe:
            grpc: null
            httpGet: { scheme: HTTPS, port: http, path: /v2/health/ready }
          livenessProbe:
            grpc: null
            httpGet: { scheme: HTTPS, port: http, path: /v2/health/live }
          volumeMounts:
            - { name: tls, mountPath: /etc/somd/tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: somd-tls, defaultMode: 288 } # 0440
