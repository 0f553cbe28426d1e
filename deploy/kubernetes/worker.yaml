apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobtick-worker
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: jobtick
      app.kubernetes.io/component: worker
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: *labels
    spec:
      # Running attempts get --grace to finish, and are then stopped, which can take 30 s. Raise both together.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: worker
          image: jobtick
          command: [jobtick, worker, --grace, 4m]
          envFrom:
            - secretRef: {name: jobtick}
          env:
            - {name: JOBS_LOG_FORMAT, value: json}
          readinessProbe:
            exec:
              command: [jobtick, check, --role, worker, --here]
            periodSeconds: 30
            timeoutSeconds: 15
          # A restart would not mend an outage of Redis, and would end running attempts.
          livenessProbe:
            exec:
              command: [sh, -c, "jobtick check --role worker --here | grep -qE '^(ok|redis-down)'"]
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 4
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
