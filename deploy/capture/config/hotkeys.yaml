# yaml-language-server: $schema=../../../hotkeys.schema.json
#
# keepwarm and one more instance of your app share a network, so each finds the other on 127.0.0.1.

redis:
  url: ${REDIS_URL}

# Probes and Prometheus come from outside the container.
listen: ${KEEPWARM_LISTEN:-0.0.0.0:9464}

origins:
  app:
    url: http://127.0.0.1:8000
    capture: 127.0.0.1:6380

groups:
  product:
    key: ":1:product:{id}"
    format: app
    origin: app
    path: /products/{id}
    lists:
      - file: hot.txt
