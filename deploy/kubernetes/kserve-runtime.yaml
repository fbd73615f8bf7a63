# Needs KServe, which puts an InferenceService's storageUri in /mnt/models.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: cnnserve
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: onnx, version: "1", autoSelect: false}
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: cnnserve:0.1.0
      args: [serve, /mnt/models, "--model-name={{.Name}}"]  # KServe fills in the InferenceService's name
      env:
        - {name: CNNSERVE_PORT, value: "8080"}
      resources:
        requests: {cpu: "1", memory: 1Gi}
        limits: {cpu: "1", memory: 3Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
