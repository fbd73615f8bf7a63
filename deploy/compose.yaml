# docker compose -f deploy/compose.yaml up --build
# Ports are published on loopback only: the playground on 8000, Prometheus on 9090 and Grafana on 3000.
name: cnnserve
services:
  cnnserve:
    build: ..
    image: cnnserve
    ports: ["127.0.0.1:8000:8000"]
    environment:
      CNNSERVE_MODELS: /models
    volumes: ["${MODELS:-../models}:/models:ro"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 130s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/cnnserve.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/cnnserve.yaml:ro
      - ./grafana/dashboard.json:/dashboards/cnnserve.json:ro
    restart: unless-stopped

volumes:
  prometheus:
