"""Checks keepwarm's Bloom filter with plain commands, and no script."""

import hashlib
import struct
from typing import cast

import redis

HEADER_BITS = 320


def positions(id: str, hashes: int, bits: int) -> list[int]:
    """The bits of `id`, counted from the start of the bitmap."""
    a, b = struct.unpack_from(">II", hashlib.sha1(id.encode()).digest())
    return [(a + i * b + i**3) % bits for i in range(hashes)]


def may_exist(client: redis.Redis, key: str, id: str) -> bool:
    """False if the group whose key template is `key` cannot have `id`."""
    name = f"keepwarm:bloom:{key}"
    header = cast(bytes, client.getrange(name, 0, 11))
    if len(header) < 12 or not header.startswith(b"KWB1"):
        return True
    # The header is read again with the bits: a rebuild may have changed it.
    transaction = client.pipeline(transaction=True)
    transaction.getrange(name, 0, 11)
    for position in positions(id, *struct.unpack_from(">II", header, 4)):
        transaction.getbit(name, HEADER_BITS + position)
    again, *found = transaction.execute()
    return again != header or all(found)
