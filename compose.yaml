# Two replicas on PostgreSQL and Chroma, at ports 8484 and 8485. See docs/replicas.md.
x-replica: &replica
  build: .
  restart: unless-stopped
  stop_grace_period: 90s # open calls get 60 s to finish
  environment:
    SUREFOOT_TOKEN: ${SUREFOOT_TOKEN:?set it to the secret that clients will present}
    SUREFOOT_UPSTREAM: ${SUREFOOT_UPSTREAM:?set it to your provider's base URL}
    SUREFOOT_UPSTREAM_KEY: ${SUREFOOT_UPSTREAM_KEY:-}
    SUREFOOT_STORE__URL: postgresql://surefoot@postgres/surefoot
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a new password}
    SUREFOOT_CHROMA__URL: http://chroma:8000
  depends_on:
    postgres:
      condition: service_healthy
    chroma:
      condition: service_started

services:
  replica-a:
    <<: *replica
    ports: ["127.0.0.1:8484:8484"]
    volumes: ["spool-a:/data"]

  replica-b:
    <<: *replica
    ports: ["127.0.0.1:8485:8484"]
    volumes: ["spool-b:/data"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: surefoot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a new password}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "surefoot"]
      interval: 2s
      retries: 30

  # No port, since it asks for no password, and no volume, since replicas fill it again.
  chroma:
    image: chromadb/chroma:1.5.9
    restart: unless-stopped

volumes:
  postgres:
  spool-a:
  spool-b:
