"""The fault suite's app. It caches what it reads from ROWS_URL, and keeps one Redis connection for each request.

    page_shop.py PORT REDIS_URL ROWS_URL TTL_SECONDS
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, build_opener

import redis

port, redis_url, rows, ttl = sys.argv[1:]
database = build_opener(ProxyHandler({}))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        item_id = self.path.rsplit("/", 1)[1]
        pool = redis.ConnectionPool.from_url(redis_url)
        cache = redis.Redis(connection_pool=pool, single_connection_client=True)
        try:
            if cache.get(f"page:{item_id}") is None:
                cache.set(f"page:{item_id}", database.open(f"{rows}/{item_id}").read(), ex=int(ttl))
        finally:
            pool.disconnect()
        self.send_response(204)
        self.end_headers()


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
