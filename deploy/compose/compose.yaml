# A trial of the whole set-up: docker compose -f deploy/compose/compose.yaml up --build
name: keepwarm

x-replica: &replica
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  environment:
    REDIS_URL: redis://redis:6379
    DATABASE_URL: postgres://shop:shop@postgres/shop
  # The whole folder, since an editor replaces a file and a mount of one file would keep the old one.
  volumes: ["../config:/etc/keepwarm:ro"]
  depends_on:
    redis: {condition: service_started}
    postgres: {condition: service_healthy}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  keepwarm-a:
    <<: *replica
    ports: ["127.0.0.1:9464:9464"]

  keepwarm-b:
    <<: *replica
    ports: ["127.0.0.1:9465:9464"]

  redis:
    image: redis:7

  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: shop, POSTGRES_PASSWORD: shop}
    volumes: ["../../migrations:/docker-entrypoint-initdb.d:ro"]
    healthcheck:
      # Over TCP, which opens only after the migrations have run.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/compose/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/monitoring/alerts.yml:ro
    command: [--config.file=/etc/prometheus/compose/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/keepwarm.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/keepwarm.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/keepwarm.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/keepwarm.json:ro
    ports: ["127.0.0.1:3000:3000"]
