description: The layouts of capnslog, zerolog, Python, Java and Rust, and klog with a year.

# Formats that start with a timestamp and a level are parsed as zap's console format and need no entry.
formats:
  - name: capnslog
    pattern: '^(?<time>[0-9-]{10} [0-9:.]{8,18}) (?<level>[CEWNIDT]) \| (?:(?<logger>[\w./-]+): )?(?<message>.*)'
  - name: etcd raft
    pattern: '^raft(?<time>[0-9/]{10} [0-9:]{8}) (?<level>[A-Z]+): (?<message>.*)'
  - name: klog with a year
    pattern: '^(?<level>[IWEF])(?<time>[0-9]{8} [0-9:.]{15}) +[0-9]+ (?<caller>[^ \]]+)\] (?<message>.*)'
    time: '%Y%m%d %H:%M:%S%.f'
  - name: zerolog
    pattern: '^(?<time>[0-9][0-9:.TZAPM+-]+) (?<level>TRC|DBG|INF|WRN|ERR|FTL|PNC|-[1-9]) (?:(?<caller>\S+) > )?(?<message>.*?)(?<pairs> [\w.-]+=.*)?$'
  - name: python kopf
    pattern: '^\[(?<time>[0-9-]{10} [0-9:,]{12})\] (?<logger>\S+) +\[(?<level>DEBUG|INFO|WARNING|ERROR|CRITICAL) *\] (?<message>.*)'
  - name: python
    pattern: '^(?<level>DEBUG|INFO|WARNING|ERROR|CRITICAL):(?<logger>[\w.]+):(?<message>.*)'
  - name: python dated
    pattern: '^(?<time>[0-9-]{10} [0-9:,]{12}) - (?:(?<logger>[\w.]+) - )?(?<level>DEBUG|INFO|WARNING|ERROR|CRITICAL) - (?<message>.*)'
  - name: java
    pattern: '^(?:(?<time>[0-9]{2}(?:[0-9-]{8}[ T][0-9]{2})?:[0-9:]{5}[0-9.,:Z+-]*) )?\[(?<thread>[^\]]+)\] (?<level>TRACE|DEBUG|INFO|WARN|WARNING|ERROR|SEVERE|FATAL) +(?<logger>[\w.$]+) +(?:- |-- )?(?<message>.*)'
  - name: rust env_logger
    pattern: '^\[(?<time>[0-9-]{10}T[0-9:.]+Z) (?<level>TRACE|DEBUG|INFO|WARN|WARNING|ERROR|SEVERE|FATAL) +(?<logger>[\w:]+)\] (?<message>.*)'
