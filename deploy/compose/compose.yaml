# The simulated demo with Prometheus and Grafana: docker compose -f deploy/compose/compose.yaml up
name: migtune-demo
services:
  migtune:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [serve, --demo, --listen, "0.0.0.0:9480"]
    ports: ["127.0.0.1:9480:9480"]
  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../rules/migtune.rules.yaml:/etc/prometheus/migtune.rules.yaml:ro
  grafana:
    image: grafana/grafana:12.0.0
    ports: ["127.0.0.1:3000:3000"]
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true"}
    volumes:
      - ../../dashboards/provisioning:/etc/grafana/provisioning:ro
      - ../../dashboards:/var/lib/grafana/dashboards/migtune:ro
