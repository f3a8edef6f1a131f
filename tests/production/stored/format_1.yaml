redis: {url: "${REDIS_URL}"}
origins:
  shop: {url: "${DATABASE_URL}"}
groups:
  item: &item
    key: "item:{id}"
    format: envelope
    origin: shop
    query: SELECT id, version FROM items WHERE id IN ({ids})
    ttl: 3650d          # the longest there is: the stored values are fresh until the end of 2036
    refresh_ahead: 1d
    jitter: 0%
    null_ttl: 3650d
    confirm_after: 50ms
    lists: [{http: "http://127.0.0.1:1/hot.txt"}]
    bloom: {query: SELECT id FROM items}
  plain: {<<: *item, key: "plain:{id}", format: plain, lists: [], bloom: null, ids: [1]}
  own:
    <<: *item
    key: "own:{id}"
    envelope: {data_field: data, expiry_field: expireTime, time: epoch_ms}
    max_stale: 1d
    lists: []
    bloom: null
    ids: [1]
