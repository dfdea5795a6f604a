global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts/*.yaml]

scrape_configs:
  - job_name: ctrlog
    honor_labels: true
    static_configs:
      - targets: [ctrlog:10914]
