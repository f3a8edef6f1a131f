-- Replaces each record that is still the one that was seen.
-- KEYS: a hash of records.  ARGV: now, record life, and for each key its name, the record seen or '', and the new one.
for i = 3, #ARGV, 3 do
  if (redis.call('HGET', KEYS[1], ARGV[i]) or '') == ARGV[i + 1] then
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
  end
end
outlive(1, ARGV[2])
