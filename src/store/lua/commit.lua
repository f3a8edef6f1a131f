-- Writes each key that is still as it was seen, with its record. Returns nil if the lock is lost, and otherwise
-- twice the position of each key that was refused, plus one where only its expiry is known to differ.
--
-- KEYS: the keys, the hashes of their records, locks.
-- ARGV: now, token, release?, record life, rounds of tidying, how many keys, plan, values.
-- The plan has, for each hash, a count and then that many steps. The values are, for each key in
-- turn, the one that it must hold, if any, and the one to write, if any.
local KEYS, ARGV, redis, read = KEYS, ARGV, redis, struct.unpack
local locks, token, count, plan = #KEYS, ARGV[2], tonumber(ARGV[6]), ARGV[7]
local WRITE, DELETE, RENEW = 1, 2, 3
local CHANGED, MOVED, ANY_EXPIRY = 0, 1, 65535

if not live_lock(locks, token) then return false end

local refused, release, first, at, arg = {}, ARGV[3] == '1', 1, 1, 8
for hash = count + 1, locks - 1 do
  local fields, filled, steps = {}, 0, nil
  steps, at = read('>I2', plan, at)
  for i = first, first + steps - 1 do
    local seen, value, refusal, action, seen_kind, kind, expiry, slack, topped_up, until_, offset, old_times, times, record
    action, seen_kind, kind, expiry, slack, topped_up, until_, offset, old_times, times, record, at =
      read('>BBBI6I2I6ssI2c0I2c0c44', plan, at)
    if seen_kind > 0 then seen, arg = ARGV[arg], arg + 1 end
    if action == WRITE then value, arg = ARGV[arg], arg + 1 end

    if action == WRITE and expiry == 0 then
      -- NX is the whole guard of a key that was absent.
      if not write(i, kind, value, until_, 'NX') then refusal = CHANGED end
    elseif seen and not holds(i, seen_kind, seen) then
      refusal = CHANGED
    elseif slack ~= ANY_EXPIRY and not expires(i, expiry, slack, topped_up) then
      refusal, release = MOVED, false
    elseif action == RENEW and times == '' then
      expire(i, until_)
    elseif action == RENEW then
      -- Only an envelope that still has our times gets new ones.
      local stored = redis.pcall('GET', KEYS[i])
      if type(stored) == 'string' and string.sub(stored, offset + 1, offset + #times) == old_times then
        redis.call('SETRANGE', KEYS[i], offset, times)
        expire(i, until_)
      else
        refusal = CHANGED
      end
    elseif action == WRITE then
      write(i, kind, value, until_)
    elseif action == DELETE then
      redis.call('DEL', KEYS[i])
    end
    if refusal then
      refused[#refused + 1] = 2 * (i - 1) + refusal
    else
      fields[filled + 1], fields[filled + 2], filled = KEYS[i], record, filled + 2
    end
  end
  first = first + steps
  if filled > 0 then
    redis.call('HSET', KEYS[hash], unpack(fields))
    outlive(hash, ARGV[4])
  end
end

-- Fields have no TTL of their own, so records of unlisted keys go as Redis's own keys do: sample
-- a few, and go on while many are dead.
local records = count + 1 + now % (locks - count - 1)
for _ = 1, tonumber(ARGV[5]) do
  local sample, dead = redis.call('HRANDFIELD', KEYS[records], '12', 'WITHVALUES'), {}
  for i = 1, #sample, 2 do
    if read('>I6', sample[i + 1]) <= now then dead[#dead + 1] = sample[i] end
  end
  if #dead > 0 then redis.call('HDEL', KEYS[records], unpack(dead)) end
  if #dead < 3 then break end
end

if release then redis.call('HDEL', KEYS[locks], token) end
return refused
