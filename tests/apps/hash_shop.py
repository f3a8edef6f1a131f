"""A shop that keeps each entry as .NET's IDistributedCache does: a hash of absexp, sldexp and data.

    hash_shop.py PORT REDIS_URL PRICES_URL TTL_SECONDS
"""

import json
import struct
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, build_opener

import redis

TICKS_AT_1970 = 621_355_968_000_000_000

port, redis_url, prices, ttl = sys.argv[1:]
cache = redis.Redis.from_url(redis_url)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        product_id = self.path.rsplit("/", 1)[1]
        key = f"Shop:product:{product_id}"
        data = cache.hmget(key, "absexp", "sldexp", "data")[2]
        missed = data is None
        if missed:
            data = struct.pack("<q", json.load(build_opener(ProxyHandler({})).open(f"{prices}/{product_id}")))
            expiry = TICKS_AT_1970 + int((time.time() + int(ttl)) * 10_000_000)
            batch = cache.pipeline(transaction=False)
            batch.execute_command("HMSET", key, "absexp", expiry, "sldexp", -1, "data", data)
            batch.expire(key, int(ttl)).execute()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"price": struct.unpack("<q", data)[0], "missed": missed}).encode())


ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
