-- Deletes the records of those of some keys that need none any more.
-- KEYS: a hash of records.  ARGV: now, and the names of the keys.
for i = 2, #ARGV do
  local record = redis.call('HGET', KEYS[1], ARGV[i])
  if record and struct.unpack('>I6', record) <= now then redis.call('HDEL', KEYS[1], ARGV[i]) end
end
