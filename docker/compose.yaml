# somd and a Prometheus server that scrapes it. From the repository root:
#
#   docker compose -f docker/compose.yaml up --detach
#
# All ports are published on loopback only. Keep port 9090 there: Prometheus has no authentication.
name: somd

x-hardened: &hardened
  cap_drop: [ALL]
  read_only: true
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

services:
  somd:
    <<: *hardened
    image: somd
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8080:8080
    volumes:
      - models:/var/lib/somd
      - tokens:/var/lib/somd/tokens
    stop_grace_period: 15s # somd waits up to 10 s for in-flight calls.

  prometheus:
    <<: *hardened
    image: prom/prometheus:v3
    depends_on:
      somd:
        condition: service_healthy
    group_add: ["10001"] # somd's group, which has access to the read token only.
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../deploy/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - tokens:/run/somd-tokens:ro
      - metrics:/prometheus

volumes:
  metrics:
  models:
  tokens:
