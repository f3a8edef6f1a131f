"""A shop that caches in Redis and has never heard of keepwarm.

    shop.py cache-aside|redis-data REDIS_PORT API_URL SECONDS ID...

It reads each id in turn, at least once and for that long, and prints what it did as JSON.
"""

import http.client
import json
import sys
import time
import urllib.parse
import uuid
from collections import Counter

import redis

style, port, api, seconds, *ids = sys.argv[1:]
cache = redis.Redis(host="127.0.0.1", port=int(port))
done = Counter(reads=0, queries=0, waits=0, not_found=0, expired=0)


def query(item_id):
    done["queries"] += 1
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(api).netloc)
    connection.request("GET", f"/items/{item_id}", headers={"X-Caller": "shop"})
    return json.load(connection.getresponse())["data"]


def cache_aside(item_id):
    """On a miss, one caller rebuilds under a lock and the others wait for it."""
    key, lock, token = f"item:{item_id}", f"lock:item:{item_id}", uuid.uuid4().hex
    while (cached := cache.get(key)) is None:
        if not cache.set(lock, token, nx=True, ex=60):
            done["waits"] += 1
            time.sleep(0.02)
            continue
        if not cache.exists(key):
            cache.set(key, json.dumps(query(item_id)), ex=1800)
        if cache.get(lock) == token.encode():
            cache.delete(lock)
    return json.loads(cached)


def redis_data(item_id):
    """A missing key means that there is no such shop. An expired one is served, and rebuilt."""
    key, lock = f"cache:shop:{item_id}", f"lock:shop:{item_id}"
    cached = cache.get(key)
    if not cached:
        done["not_found"] += 1
        return None
    entry = json.loads(cached)
    assert sorted(entry) == ["data", "expireTime"], entry
    if entry["expireTime"] <= time.time() * 1000:
        done["expired"] += 1
        if cache.set(lock, "1", nx=True, ex=10):
            cache.set(key, json.dumps({"data": query(item_id), "expireTime": int(time.time() + 1800) * 1000}))
            cache.delete(lock)
    return entry["data"]


read = {"cache-aside": cache_aside, "redis-data": redis_data}[style]
end = time.monotonic() + float(seconds)
while not done["reads"] or time.monotonic() < end:
    for item_id in ids:
        item = read(item_id)
        assert item is None or str(item["id"]) == item_id, item
        done["reads"] += 1
    time.sleep(0.01)
print(json.dumps(done))
