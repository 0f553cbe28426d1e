# Scales the Deployment in ../worker.yaml from zero, by its queue's demand. It needs KEDA, and docs/how-to/deploying.md has the steps.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: jobtick-worker
spec:
  scaleTargetRef: {name: jobtick-worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  # Demand rises a minute before a slot, which leaves a pod 45 s to start.
  pollingInterval: 15
  cooldownPeriod: 300
  triggers:
    - type: metrics-api
      metadata:
        # KEDA calls from a namespace of its own. Put the dashboard's in place of `default`.
        url: http://jobtick-web.default.svc:8377/api/status
        valueLocation: queues.#(name=="jobs").demand
        # How many attempts a pod runs at once: --concurrency times --per-process.
        targetValue: "4"
        authMode: bearer
      authenticationRef: {name: jobtick}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: jobtick
spec:
  secretTargetRef:
    - {parameter: token, name: jobtick, key: JOBS_WEB_TOKEN}
