# The pods read the Secret `jobtick`, which you make. docs/how-to/deploying.md says how.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [ticker.yaml, worker.yaml, watchdog.yaml, web.yaml]
images:
  # Your own image: the Dockerfile's, with your tasks copied into /app.
  - {name: jobtick, newName: registry.example.com/jobtick, newTag: "1"}
