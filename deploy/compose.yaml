# Postgres and two workers. Put the variables below, and those that config/driftbell.yaml
# names, in a .env file beside this one, then: docker compose up --build --detach
# The password goes into a URL, so keep @ and % out of it.
name: driftbell

x-worker: &worker
  build: ..
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    DRIFTBELL_CONFIG: /config/driftbell.yaml
    DRIFTBELL_DATABASE_URL: postgresql://driftbell:${POSTGRES_PASSWORD}@postgres/driftbell
    # A harness or a command inherits every variable but DRIFTBELL_*.
    POSTGRES_PASSWORD: ""
    DRIFTBELL_TOKEN: ${DRIFTBELL_TOKEN:?set it in .env}
    DRIFTBELL_LOG_FORMAT: json
  volumes:
    # The folder, not the file: an editor replaces the file, and a mount would keep the old one.
    - ./config:/config:ro
  depends_on:
    postgres:
      condition: service_healthy

services:
  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8420:8420"]
  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8421:8420"]
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: driftbell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, driftbell]
      interval: 5s
      retries: 12

volumes:
  postgres:
