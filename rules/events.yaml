description: Kubernetes events that a controller logs as it records them.

metrics:
  controller_events_total:
    type: counter
    help: Kubernetes events that the controller recorded and logged. A reason that is not a single word is reported as other.
    labels: [event_type, reason]

rules:
  - name: event
    match:
      - message: '\}\): type: ''(?<type>Normal|Warning)'' reason: ''(?:(?<word>\w+)'')?'
        any: {statement: '^Event\(\w+\.ObjectReference\{'}
      - statement: '^Event occurred$'
        fields: {type: &type '^(?:Normal|Warning)$', reason: '', object|kind|message: ''}
      # controller-runtime, whose older releases give the type as the message.
      - logger: &recorder '(?:^|[./])events$'
        fields: {type: *type, reason: '', object: ''}
      - logger: *recorder
        message: '^(?<type>Normal|Warning)$'
        fields: {reason: '', object: ''}
      # Pasted logs may lack the tabs that delimit the logger name.
      - message: '^(?:\S+[./])?events (?<type>Normal|Warning)$'
        fields: {reason: '', object: ''}
    # A reason should be a single word, but some programs write a sentence.
    extract:
      fields: {reason: '^(?<word>\w+)$'}
    record:
      - metric: controller_events_total
        labels: {event_type: $type, reason: {from: $word, default: other}}
    examples:
      - log: '2025-04-12T09:15:02Z DEBUG events Normal {"object": {"kind":"Cart"}, "reason": "Created"}'
        expect:
          controller_events_total{event_type="Normal",reason="Created"}: 1
      - log: |
          I0412 09:15:02.000000       1 event.go:218] Event(v1.ObjectReference{Kind:"Pod", Namespace:"shop", Name:"cart-0"}): type: 'Warning' reason: 'FailedMount' no such volume
          I0412 09:15:03.000000       1 event.go:217] Event(api.ObjectReference{Kind:"Pod", Namespace:"shop", Name:"cart-0"}): type: 'Warning' reason: 'FailedMount' no such volume
          I0412 09:15:04.000000       1 event.go:389] "Event occurred" object="shop/cart-0" kind="Pod" type="Warning" reason="FailedMount" message="no such volume"
          {"ts":1744449305000.5,"caller":"record/event.go:389","msg":"Event occurred","v":0,"type":"Warning","reason":"FailedMount","message":"no such volume"}
          2025-04-12T09:15:06Z	DEBUG	events	made a cart	{"type": "Normal", "object": {"kind":"Cart"}, "reason": "Created"}
          2025-04-12T09:15:07Z	DEBUG	controller-runtime.manager.events	Normal	{"object": {"kind":"Cart"}, "reason": "Created", "message": "made a cart"}
        expect:
          controller_events_total{event_type="Warning",reason="FailedMount"}: 4
          controller_events_total{event_type="Normal",reason="Created"}: 2
      - log: 'I0412 09:15:04.000000       1 event.go:389] "Event occurred" object="shop/cart-0" type="Warning" reason="declined for bob@shop.example"'
        expect:
          controller_events_total{reason="other"}: 1
      - log: 'E0412 09:15:02.000000       1 event.go:280] "Server rejected event (will not retry!)" err="forbidden"'

findings:
  - name: warning-events
    title: Warning events were recorded
    severity: info
    metric: controller_events_total
    where: {event_type: Warning}
    by: [reason]
