# The base configuration with TLS, using the certificate in the Secret somd-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: pod.yaml
    target:
      kind: Deployment|StatefulSet
