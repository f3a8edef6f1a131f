-- Locks those of a batch's keys that nobody else holds, and returns the positions of the others.
--
-- One entry covers the whole batch: its deadline, its lowest and highest id, and eight bytes of
-- hash for each key. Batches whose ranges do not meet need no look at their keys.
--
-- KEYS: locks.  ARGV: now, token, lease, lowest, highest, hashes.
local token, lease, low, high, wanted = ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local sub = string.sub

local held
local entries = redis.call('HGETALL', KEYS[1])
for i = 1, #entries, 2 do
  local entry = entries[i + 1]
  local deadline, their_low, their_high, start = struct.unpack('>I6ss', entry)
  if deadline <= now then
    redis.call('HDEL', KEYS[1], entries[i])
  elseif entries[i] ~= token and their_low <= high and low <= their_high then
    held = held or {}
    for at = start, #entry, 8 do held[sub(entry, at, at + 7)] = true end
  end
end

local busy = {}
if held then
  local free = {}
  for at = 1, #wanted, 8 do
    local hash = sub(wanted, at, at + 7)
    if held[hash] then busy[#busy + 1] = (at - 1) / 8 else free[#free + 1] = hash end
  end
  wanted = table.concat(free)
end

if #wanted > 0 then
  redis.call('HSET', KEYS[1], token, struct.pack('>I6ss', now + lease, low, high) .. wanted)
  if #entries == 0 then redis.call('PEXPIRE', KEYS[1], lease) else outlive(1, lease) end
end
return busy
