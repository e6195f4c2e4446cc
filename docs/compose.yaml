# Untested. It expects a Dockerfile that installs Remit with the anthropic, console and temporal
# extras, beside your desk.py.
x-remit: &remit
  build: .
  restart: unless-stopped
  stop_grace_period: 45s # longer than --drain
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_started }
  environment:
    REMIT_STORE: postgresql://remit@postgres/remit
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    REMIT_TOKEN: ${REMIT_TOKEN:?}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?} # or the key of whichever provider your agents use

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: remit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U remit
      interval: 2s
  temporal:
    image: temporalio/temporal
    command: server start-dev --headless --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
    volumes: [temporal:/home/temporal]
  console:
    <<: *remit
    command: remit serve --app desk:runtime --host 0.0.0.0 --temporal temporal:7233
    ports: ["127.0.0.1:8000:8000"]
  worker:
    <<: *remit
    command: remit worker --app desk:runtime --temporal temporal:7233
    deploy: { replicas: 2 }

volumes:
  postgres:
  temporal:
