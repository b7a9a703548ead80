# PostgreSQL, a three-node JetStream cluster, a migration job and any number of synchint replicas.
#
#   deploy/compose/init.sh https://app.example.com/may-sync    # once: writes .env and the keyset
#   docker compose up --wait --scale synchint=3
#   docker compose port synchint 8080                          # where a replica's API listens
#
# Add push providers in deploy/compose/synchint.yaml.
name: synchint

x-nats: &nats
  image: nats:2.15-alpine
  command: [--config, /etc/nats/nats.conf]
  restart: unless-stopped
  configs:
    - {source: nats, target: /etc/nats/nats.conf}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz?js-enabled-only=true"]
    interval: 2s
    retries: 30

# NATS parses each variable as configuration, so strings carry their own quotes.
x-nats-environment: &nats-environment
  NATS_LISTEN: '"0.0.0.0:4222"'
  NATS_MONITOR: '"127.0.0.1:8222"'
  NATS_STORE: '"/data"'
  NATS_PASSWORD: '"${NATS_PASSWORD:?run deploy/compose/init.sh}"'
  NATS_ROUTE_LISTEN: '"0.0.0.0:6222"'
  NATS_ROUTE_PASSWORD: '"${NATS_ROUTE_PASSWORD:?run deploy/compose/init.sh}"'
  NATS_ROUTES: >-
    ["nats://route:${NATS_ROUTE_PASSWORD}@nats-1:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats-2:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats-3:6222"]

x-synchint: &synchint
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  configs:
    - {source: synchint, target: /etc/synchint/synchint.yaml}
  secrets: [keyset]
  environment:
    DATABASE_URL: postgres://synchint:${POSTGRES_PASSWORD:?run deploy/compose/init.sh}@postgres/synchint?sslmode=disable
    KEYSET_FILE: /run/secrets/keyset
    NATS_URL: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
    NATS_PASSWORD: ${NATS_PASSWORD:?run deploy/compose/init.sh}
    HTTP_LISTEN: 0.0.0.0:8080
    API_KEY: ${API_KEY:?run deploy/compose/init.sh}
    AUTHORITY_URL: ${AUTHORITY_URL:?run deploy/compose/init.sh}
    AUTHORITY_TOKEN: ${AUTHORITY_TOKEN:?run deploy/compose/init.sh}

services:
  postgres:
    image: postgres:15
    command: [postgres, -c, max_connections=200] # room for about ten replicas
    restart: unless-stopped
    environment:
      POSTGRES_USER: synchint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/init.sh}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image's first, temporary server does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, synchint]
      interval: 2s
      retries: 30

  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1, NATS_ROUTE_ADVERTISE: '"nats-1:6222"'}
    volumes: ["nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2, NATS_ROUTE_ADVERTISE: '"nats-2:6222"'}
    volumes: ["nats-2:/data"]
  nats-3:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-3, NATS_ROUTE_ADVERTISE: '"nats-3:6222"'}
    volumes: ["nats-3:/data"]

  migrate:
    <<: *synchint
    command: [migrate, --config, /etc/synchint/synchint.yaml]
    depends_on:
      postgres: {condition: service_healthy}

  synchint:
    <<: *synchint
    restart: unless-stopped
    deploy: {replicas: 3}
    ports: ["127.0.0.1::8080"] # a free port for each replica
    # Docker's default of 10 s could kill a replica that is finishing its sends, and quarantine them.
    stop_grace_period: 60s
    depends_on:
      migrate: {condition: service_completed_successfully}
      nats-1: {condition: service_healthy}
      nats-2: {condition: service_healthy}
      nats-3: {condition: service_healthy}
    healthcheck:
      test: [CMD, synchint, health, --url, "http://127.0.0.1:8080/readyz"]
      interval: 5s
      start_period: 30s

configs:
  nats: {file: deploy/compose/nats.conf}
  synchint: {file: deploy/compose/synchint.yaml}

secrets:
  keyset: {file: deploy/compose/secrets/keyset.json}

volumes:
  postgres:
  nats-1:
  nats-2:
  nats-3:
