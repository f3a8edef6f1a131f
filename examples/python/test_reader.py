"""Run by `make test`, which starts a Redis and the service for it."""

import json
import os
import time
import unittest
from decimal import Decimal

import redis

from bloom import may_exist, positions
from keepwarm_reader import Busy, Reader

client = redis.Redis.from_url(os.environ["REDIS_URL"])
reader = Reader(client, "p:{id}", "hot", wait=40)


class ReaderTest(unittest.TestCase):
    def test_a_missing_key_is_loaded_by_the_service(self):
        self.assertEqual(reader.get("1"), {"id": 1, "name": "item 1"})
        self.assertIsNone(reader.get("999999"))

    def test_a_stale_value_is_returned_and_then_replaced(self):
        client.set("p:2", '{"expire_at":1,"data":19.90,"later":true}')
        self.assertEqual(reader.get("2"), Decimal("19.90"))
        deadline = time.monotonic() + 40
        while json.loads(client.get("p:2"))["expire_at"] == 1:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        self.assertEqual(reader.get("2")["name"], "item 2")

    def test_a_key_that_nobody_loads_is_busy(self):
        with self.assertRaises(Busy):
            Reader(client, "other:{id}", "hot", wait=0.05).get("1")

    def test_an_id_cannot_reach_another_key(self):
        with self.assertRaises(ValueError):
            reader.get("1:cart")

    def test_reads_are_counted(self):
        for _ in range(500):
            reader.get("3")
        self.assertGreater(client.zscore("hot", "3"), 0)


class BloomTest(unittest.TestCase):
    def test_the_documented_vectors_hold(self):
        here = os.path.dirname(__file__)
        with open(f"{here}/../../docs/bloom.md", encoding="utf-8") as page:
            text = page.read()
        for id in ["42", "007", "商品-1"]:
            bits = ", ".join(map(str, positions(id, 4, 65536)))
            self.assertRegex(text, rf"\| `{id}` \|.*\| {bits} \|")

    def test_the_services_filter_passes_what_exists_and_little_else(self):
        def passing(ids):
            return sum(may_exist(client, "p:{id}", str(id)) for id in ids)

        self.assertEqual(passing(range(1, 101)), 100)
        self.assertLess(passing(range(1000, 1100)), 3)
        self.assertTrue(may_exist(client, "unfiltered:{id}", "1"))
