description: The API server's warnings about deprecated APIs, as clients log them.

metrics:
  controller_deprecated_api_warnings_total:
    type: counter
    help: Warnings that a request used a deprecated API.
    labels: [api]

rules:
  - name: deprecated-api
    match:
      message: '^(?:[\w./-]+: )?(?<api>(?:[a-z0-9.-]+/)?v[0-9][a-z0-9]* [A-Z]\w*) is deprecated'
    record:
      - metric: controller_deprecated_api_warnings_total
    examples:
      - log: |
          W0412 09:15:02.000000       1 warnings.go:70] batch/v1beta1 CronJob is deprecated in v1.21+, unavailable in v1.25+; use batch/v1 CronJob
          2025-04-12T09:15:03Z	INFO	KubeAPIWarningLogger	batch/v1beta1 CronJob is deprecated in v1.21+, unavailable in v1.25+
          I0412 09:15:04.000000       1 warnings.go:110] "Warning: v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"
        expect:
          controller_deprecated_api_warnings_total{api="batch/v1beta1 CronJob"}: 2
          controller_deprecated_api_warnings_total{api="v1 Endpoints"}: 1
      - log: 'W0412 09:15:02.000000       1 warnings.go:70] unknown field "spec.colour"'
      - log: 'W0412 09:15:02.000000       1 options.go:70] the flag --port is deprecated'

findings:
  - name: deprecated-apis
    title: A deprecated API is in use
    severity: warning
    metric: controller_deprecated_api_warnings_total
    by: [api]
