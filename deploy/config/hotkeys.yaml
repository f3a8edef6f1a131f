# yaml-language-server: $schema=../../hotkeys.schema.json
#
# The config of the compose file and of the Kubernetes manifests.

redis:
  url: ${REDIS_URL}

# Probes and Prometheus come from outside the container.
listen: ${KEEPWARM_LISTEN:-0.0.0.0:9464}

origins:
  shop:
    url: ${DATABASE_URL}

groups:
  product:
    key: "product:detail:{id}"
    format: envelope
    origin: shop
    query: SELECT id, name, price FROM products WHERE id IN ({ids})
    ttl: 10m
    lists:
      - file: hot.txt
