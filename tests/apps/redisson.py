"""The steps that Redisson's RLock takes in Redis. This is not Redisson.

    redisson.py try|lock|unlock REDIS_PORT NAME OWNER

It prints the outcome as JSON. `lock` waits as Redisson does: for the unlock message, or else for the TTL that it saw.
"""

import json
import sys

import redis

action, port, name, owner = sys.argv[1:]
server = redis.Redis(host="127.0.0.1", port=int(port))
channel = "redisson_lock__channel:" + (name if "{" in name else "{" + name + "}")

ACQUIRE = """
local lock, owner = KEYS[1], ARGV[1]
local taken = redis.call('EXISTS', lock) == 1 and redis.call('HEXISTS', lock, owner) == 0
if taken then return redis.call('PTTL', lock) end
redis.call('HINCRBY', lock, owner, 1)
redis.call('PEXPIRE', lock, 60000)
"""
RELEASE = """
local lock, owner = KEYS[1], ARGV[1]
if redis.call('HEXISTS', lock, owner) == 0 then return 0 end
if redis.call('HINCRBY', lock, owner, -1) == 0 then
  redis.call('DEL', lock)
  redis.call('PUBLISH', ARGV[2], 0)
end
return 1
"""


def time_to_wait():
    return server.eval(ACQUIRE, 1, name, owner)


if action == "try":
    print(json.dumps({"acquired": time_to_wait() is None}))
elif action == "unlock":
    print(json.dumps({"released": server.eval(RELEASE, 1, name, owner, channel) == 1}))
else:
    messages, listener = [], server.pubsub()
    listener.subscribe(channel)
    listener.get_message(timeout=60)
    while (millis := time_to_wait()) is not None:
        message = listener.get_message(timeout=millis / 1000)
        messages.append(message and message["data"].decode())
    print(json.dumps({"woken_by": messages}))
