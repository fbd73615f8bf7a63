# Needs the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: cnnserve
spec:
  selector:
    matchLabels: {app: cnnserve}
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
