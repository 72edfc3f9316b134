# One node on PostgreSQL:  POSTGRES_PASSWORD=... docker compose up
# The first start prints a reviewer's token and a sign-in link.
services:
  sayso:
    build: .
    # Plain HTTP is published on this machine's loopback only. Put TLS in front to go further.
    command: [serve, --listen, "0.0.0.0:3000", --plain-http]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      SAYSO_DB: postgres://sayso@postgres/sayso
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    configs:
      - {source: sayso, target: /etc/sayso/sayso.yaml}
    volumes: ["sayso:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    stop_grace_period: 30s
    restart: unless-stopped
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, sayso], interval: 2s, retries: 30}
    restart: unless-stopped
configs:
  sayso:
    content: |
      public_url: http://127.0.0.1:3000
      reviewers:
        - {name: admin}
volumes:
  sayso:
  postgres:
