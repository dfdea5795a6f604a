# The rules that state-v1 was saved under.
metrics:
  gap_seconds: {type: histogram, labels: [k], buckets: [1]}
  booms_total: {type: counter}
rules:
  - name: tick
    match: {message: '^tick k=(?<k>.+)'}
    record: {metric: gap_seconds, value: {since: tick, by: [$k]}}
  - name: boom
    match: {message: '^boom'}
    once: {within: 10s}
    record: {metric: booms_total}
