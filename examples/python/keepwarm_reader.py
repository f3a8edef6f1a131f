"""Reads keepwarm's envelopes, and leaves all loading to the service."""

import json
import random
import time
from decimal import Decimal
from typing import Any, cast

import redis

SAMPLE = 16


class Busy(Exception):
    """The key is missing, and the service did not load it in time."""


class Reader:
    """Reads the keys of one group, such as "product:detail:{id}"."""

    def __init__(
        self, client: redis.Redis, key: str, hot_keys: str, wait: float = 3
    ) -> None:
        self.client, self.key = client, key
        self.hot_keys, self.wait = hot_keys, wait

    def get(self, id: str) -> Any:
        """The data of `id`, or None if there is no such id."""
        if not id or any(separator in id for separator in ":{}"):
            raise ValueError("the id could name another group's key")
        key = self.key.replace("{id}", id)
        envelope = self._read(key)
        if envelope is None or envelope["expire_at"] <= time.time() * 1000:
            self.client.xadd("keepwarm:requests", {"key": key}, maxlen=100_000)

        deadline = time.monotonic() + self.wait
        while envelope is None:
            if time.monotonic() >= deadline:
                raise Busy(key)
            time.sleep(0.02)
            envelope = self._read(key)

        if envelope["data"] is not None and random.randrange(SAMPLE) == 0:
            self.client.zincrby(self.hot_keys, SAMPLE, id)
        return envelope["data"]

    def _read(self, key: str) -> Any:
        stored = cast("bytes | None", self.client.get(key))
        # Decimal keeps a price such as 19.90 exact.
        return stored and json.loads(stored, parse_float=Decimal)
