# The service beside the shop. It keeps the hottest products warm, and the Bloom filter up to date.
redis:
  url: ${REDIS_URL:-redis://127.0.0.1:6379}
origins:
  shop:
    url: ${DATABASE_URL}
groups:
  product:
    key: "product:detail:{id}"
    format: envelope
    origin: shop
    query: SELECT id, name, price_cents FROM products WHERE id IN ({ids})
    ttl: 30m
    lists:
      - {redis: {key: "hot:products", top: 1000, decay: true}}
    bloom:
      query: SELECT id FROM products
