-- Takes, renews or releases the app's own locks. Returns the positions of those that are not ours.
-- KEYS: the locks.  ARGV: 'take', 'renew' or 'release'; 'string' or 'redisson'; token; lease.
local action, hashed, token, lease = ARGV[1], ARGV[2] == 'redisson', ARGV[3], ARGV[4]
local theirs = {}
for i = 1, #KEYS do
  if action == 'take' and redis.call('EXISTS', KEYS[i]) == 0 then
    if hashed then redis.call('HSET', KEYS[i], token, '1') else redis.call('SET', KEYS[i], token) end
  end
  -- A lock of the other kind answers with an error, and is not ours.
  local ours = hashed and redis.pcall('HEXISTS', KEYS[i], token) == 1 or not hashed and redis.pcall('GET', KEYS[i]) == token
  if not ours then
    theirs[#theirs + 1] = i - 1
  elseif action == 'release' then
    redis.call('DEL', KEYS[i])
  else
    redis.call('PEXPIRE', KEYS[i], lease)
  end
end
return theirs
