description: The managed and composite resources of Crossplane, which log a failure only with `--debug`.

rules:
  - name: crossplane-failed
    match:
      - message: '^[Cc]annot (?:(?:observe|create|update|delete) external resource|connect to provider|resolve managed resource references|initialize managed resource|(?:un)?publish connection details|(?:add|remove managed resource) finalizer|compose resources)$'
        fields: {controller: ''}
    extract:
      - fields: {request.name: '(?<name>.+)'}
      - fields: {request: '(?<name>[^/]+)$'}
    object: $name
    delay: {for: 1s, by: [$controller, $name]}
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          2025-04-12T09:15:02Z	DEBUG	provider-cloud	Cannot observe external resource	{"controller": "managed/bucket.store.example", "request": "/photos", "error": "boom"}
          2025-04-12T09:15:03Z	DEBUG	provider-cloud	Cannot publish connection details	{"controller": "managed/store.example/v1beta1, kind=bucket", "request": {"name":"photos"}, "error": "boom"}
        expect:
          controller_reconcile_errors_total{controller="managed/bucket.store.example"}: 2

  # If the failure cannot be written to the status, controller-runtime's pack counts it.
  - name: crossplane-status-not-written
    match: {message: '^Reconciler error$', error: '^cannot update .*status', fields: {controller: '', name: ''}}
    cancel: [crossplane-failed]
    examples:
      - log: |
          {"level":"debug","msg":"Cannot connect to provider","controller":"managed/bucket","request":{"name":"photos"}}
          {"level":"error","msg":"Reconciler error","controller":"managed/role","name":"photos","error":"cannot update managed resource status: boom"}
        expect:
          controller_reconcile_errors_total{controller="managed/bucket"}: 1
