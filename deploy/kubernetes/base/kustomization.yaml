# One writer and three replicas on a shared volume. See docs/replicas.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - volume.yaml
  - writer.yaml
  - replicas.yaml
labels:
  - pairs:
      app.kubernetes.io/name: somd
    includeSelectors: true
patches:
  - path: pod.yaml
    target:
      kind: Deployment|StatefulSet
images:
  - name: somd
    newName: registry.example.com/somd # Set to your image, built from docker/Dockerfile.
    newTag: 0.1.0
