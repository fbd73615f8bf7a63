apiVersion: 1
providers:
  - {name: cnnserve, type: file, options: {path: /dashboards}}
