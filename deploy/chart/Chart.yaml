apiVersion: v2
name: ctrlog
description: Prometheus metrics from the leases and logs of Kubernetes controllers
type: application
version: 0.2.0
appVersion: 0.2.0
