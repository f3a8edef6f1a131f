-- Starts a lock's lease again, unless it has run out.
-- KEYS: locks.  ARGV: now, token, lease.
local entry = live_lock(1, ARGV[2])
if entry then
  redis.call('HSET', KEYS[1], ARGV[2], struct.pack('>I6', now + ARGV[3]) .. string.sub(entry, 7))
  outlive(1, ARGV[3])
end
