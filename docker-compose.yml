# docker compose up --build
#
# JOBS_WEB_TOKEN  guards the dashboard; with none, `docker compose logs web` has an address that signs in
# JOBS_APP        the folder that holds your task modules
# JOBS_IMPORT     the modules in it that workers import, separated by spaces
# JOBS_NOTIFY     where the watchdog sends alerts; with none it only logs them

x-jobtick: &jobtick
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  environment: &environment
    JOBS_REDIS_URL: redis://redis:6379/0
  depends_on:
    redis:
      condition: service_healthy

x-healthcheck: &healthcheck
  interval: 30s
  timeout: 10s
  retries: 3
  start_period: 15s

services:
  # Whoever can write to Redis can run code on the workers, so it publishes no port.
  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    stop_grace_period: 1m
    volumes:
      - redis-data:/data
    healthcheck:
      <<: *healthcheck
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  ticker:
    <<: *jobtick
    command: [jobtick, ticker]
    deploy:
      replicas: 2
    healthcheck:
      <<: *healthcheck
      test: [CMD, jobtick, check, --role, ticker, --here]

  worker:
    <<: *jobtick
    command: [jobtick, worker, --grace, 4m]
    # Running attempts get the grace to finish, and are then stopped, which can take 30 s. Raise both together.
    stop_grace_period: 5m
    environment:
      <<: *environment
      JOBS_IMPORT: ${JOBS_IMPORT-tasks}
    volumes:
      - ${JOBS_APP:-./examples/demo}:/app:ro
    deploy:
      replicas: 2
    healthcheck:
      <<: *healthcheck
      test: [CMD, jobtick, check, --role, worker, --here]

  watchdog:
    <<: *jobtick
    command: [jobtick, watch]
    environment:
      <<: *environment
      JOBS_NOTIFY: ${JOBS_NOTIFY:-}
    healthcheck:
      <<: *healthcheck
      test: [CMD, jobtick, check, --role, watchdog, --here]

  web:
    <<: *jobtick
    command: [jobtick, web, --host, 0.0.0.0, --port, "8377"]
    environment:
      <<: *environment
      JOBS_WEB_TOKEN: ${JOBS_WEB_TOKEN:-}
    ports:
      - 127.0.0.1:8377:8377
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8377/healthz')"]

volumes:
  redis-data:
