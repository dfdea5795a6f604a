apiVersion: 1
providers:
  - {name: ctrlog, type: file, options: {path: /dashboards}}
