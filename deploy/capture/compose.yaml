# keepwarm with one more instance of your app:
#   APP_IMAGE=shop REDIS_URL=redis://... docker compose -f deploy/capture/compose.yaml up --build
name: keepwarm-capture

services:
  # Holds the network that the other two share, so that either can restart alone.
  network:
    image: busybox:1.37
    command: [sleep, infinity]
    init: true
    ports: ["127.0.0.1:9464:9464"]
    restart: unless-stopped

  keepwarm:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      REDIS_URL: ${REDIS_URL:?set it to the real Redis}
    volumes: ["./config:/etc/keepwarm:ro"]
    network_mode: service:network
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  app:
    image: ${APP_IMAGE:?set it to your app's image}
    # The app's usual settings. Only its Redis address differs; keep its own password in it.
    env_file: [{path: app.env, required: false}]
    environment:
      REDIS_URL: redis://127.0.0.1:6380
    network_mode: service:network
    depends_on: [keepwarm]
    restart: unless-stopped
