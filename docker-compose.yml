# Set POSTGRES_PASSWORD and SKEWFIT_BOOTSTRAP_KEY, then: docker compose up --scale worker=3
x-skewfit: &skewfit
  build: .
  init: true
  restart: unless-stopped
  environment:
    SKEWFIT_DATABASE_URL: postgresql://skewfit@database/skewfit
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    SKEWFIT_BOOTSTRAP_KEY: ${SKEWFIT_BOOTSTRAP_KEY:?choose a first API key of at least 16 characters}
  depends_on:
    database:
      condition: service_healthy

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: skewfit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, skewfit]
      interval: 5s
      retries: 12

  api:
    <<: *skewfit
    command: [skewfit, serve, --host, 0.0.0.0, --workers, "0"]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *skewfit
    command: [skewfit, worker, --workers, "2", --metrics-port, "9100", --metrics-host, 0.0.0.0]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9100/metrics')"]
      interval: 10s
      start_period: 30s

volumes:
  database:
