# yaml-language-server: $schema=hotkeys.schema.json
#
# Check this file with `keepwarm check --connect`, and start with `keepwarm run`.
# Edits take effect without a restart, except for redis and listen.

redis:
  url: ${REDIS_URL:-redis://127.0.0.1:6379}
  # password: ${REDIS_PASSWORD}

# Metrics, health checks and the status page. All of them are read-only.
listen: ${KEEPWARM_LISTEN:-127.0.0.1:9464}

# The zone of times that name none, of cron and of SQL sessions.
# timezone: Asia/Shanghai

# Where values come from: postgres://, mysql://, sqlite: or http(s)://.
origins:
  shop:
    url: ${DATABASE_URL:-postgres://127.0.0.1/shop}
    # For all replicas together. One batch of ids is one request.
    max_requests_per_second: 200

# A group is a key template, an origin and a policy.
groups:
  product:
    key: "product:detail:{id}"

    # This must be what your app reads. `keepwarm warm --dry-run --diff` compares the two.
    #   plain     the bare value, with a real TTL
    #   envelope  {"expire_at":...,"loaded_at":...,"data":{...}}, with a logical expiry
    #   app       whatever the app builds, such as a pickle; it takes an HTTP origin with capture, and a path
    format: envelope

    # {ids} becomes bound parameters. Each row becomes a JSON object.
    origin: shop
    query: SELECT id, name, price FROM products WHERE id IN ({ids})

    # A value is fresh for ttl, and is reloaded when less than refresh_ahead remains.
    ttl: 30m
    refresh_ahead: 10m

    # The hot ids are these, and those of every list.
    ids: [100001, 100002]

    # lists:
    #   - file: hot.txt
    #   - {file: sale.csv, column: sku, from: 2027-11-10 23:30, until: 2027-11-12 00:00}
    #   - nacos: {url: "http://nacos:8848", data_id: hot-products}
    #   - sql: {origin: shop, query: SELECT item_id FROM hot_keys}

    # Reload a key as soon as its row changes. `keepwarm check --connect` says what the database needs.
    # changes: [{table: products}]

    # Moments at which the database's answer changes, such as a sale price at midnight.
    # cutovers: [2027-11-11 00:00]
