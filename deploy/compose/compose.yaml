# ctrlog, Prometheus and Grafana on a laptop: LOGS=/path/to/logs docker compose up --build
name: ctrlog

services:
  ctrlog:
    build: ../..
    command: [serve, /logs/**/*.log]
    volumes:
      - ${LOGS:-../../tests/data}:/logs:ro
      - state:/var/lib/ctrlog
    ports: ["127.0.0.1:10914:10914"]

  prometheus:
    image: prom/prometheus:v3.16.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts:/etc/prometheus/alerts:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:13.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/overview.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/ctrlog.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/ctrlog.yaml:ro
      - ../../dashboards:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  state:
