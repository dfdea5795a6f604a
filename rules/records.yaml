description: Every record, by level.

conditions:
  # The record may quote a database query or an HTTP request.
  - name: quoting-input
    any:
      message: '(?i)\b(?:select .+ from \S+ where|insert into .+ values|update \S+ set \S+ ?=|delete from \S+ where)| HTTP/[0-9.]+" [0-9]{3} '
  # Restricts generic messages, which any program may log, to controllers.
  - name: of-a-controller
    any:
      - format: klog
      # klog's JSON.
      - {format: json, caller: '\.go:', fields: {ts: '^[0-9]{13}'}}
      - caller: 'controller\.go:'
      - fields: {controller|reconcileID: ''}

metrics:
  controller_log_records_total:
    type: counter
    help: Log records. A line that matches no format has the level unknown.
    labels: [level]

rules:
  - name: any-record
    match: {}
    record:
      - metric: controller_log_records_total
    examples:
      - log: |
          I0412 09:15:02.123456       1 main.go:10] starting
          time="2025-04-12T09:15:02Z" level=warning msg="slow start"
          {"level":"error","ts":1744449302.5,"msg":"no database"}
          plain text
        expect:
          controller_log_records_total{level="info"}: 1
          controller_log_records_total{level="warning"}: 1
          controller_log_records_total{level="error"}: 1
          controller_log_records_total{level="unknown"}: 1

findings:
  - name: fatal-exit
    title: The process exited with a fatal error
    severity: critical
    metric: controller_log_records_total
    where: {level: fatal}
    mark: true
    except: '(?i)leader ?election lost'
    episode: {says: $source exited with a fatal error, many: $count programs exited with fatal errors}
