# Push the image to your registry, and put its name in `image`. For your own models, mount a volume and set
# CNNSERVE_MODELS. For an API key: kubectl create secret generic cnnserve --from-literal CNNSERVE_API_KEY=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cnnserve
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: cnnserve}
  template:
    metadata:
      labels: {app: cnnserve}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 135
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: cnnserve}
      containers:
        - name: cnnserve
          image: cnnserve:0.1.0
          env:
            - {name: CNNSERVE_DRAIN_SECONDS, value: "10"}  # long enough for every proxy to drop the pod
          envFrom:
            - secretRef: {name: cnnserve, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources:  # the CPU limit sets the number of workers
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "1", memory: 3Gi}
          startupProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: cnnserve
  labels: {app: cnnserve}
spec:
  selector: {app: cnnserve}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: cnnserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: cnnserve}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cnnserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: cnnserve}
