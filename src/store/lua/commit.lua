-- Writes each key that is still as it was seen, with its record. Returns nil if the lock is lost, and otherwise
-- twice the position of each key that was refused, plus one where only its expiry is known to differ.
--
-- KEYS: the keys, the hashes of their records, locks.
-- ARGV: now, token, release?, record life, rounds of tidying, how many keys, may GETRANGE?, plan, values.
-- The plan has, for each hash, a count and then that many runs. A run is a count, what to do with that many keys, and
-- their records. The values are, for each key in turn, the one that it must hold, if any, and the one to write, if any.
local KEYS, ARGV, redis, read, sub = KEYS, ARGV, redis, struct.unpack, string.sub
local locks, token, count, has_getrange, plan = #KEYS, ARGV[2], tonumber(ARGV[6]), ARGV[7] == '1', ARGV[8]
local WRITE, DELETE, RENEW = 1, 2, 3
local CHANGED, MOVED, ANY_EXPIRY, RECORD = 0, 1, 65535, 44

if not live_lock(locks, token) then return false end

-- Lua hashes each string that it is given, so a whole value costs far more than a piece of it.
local function piece(i, from, to)
  if has_getrange then return redis.pcall('GETRANGE', KEYS[i], from, to) end
  local stored = redis.pcall('GET', KEYS[i])
  return type(stored) == 'string' and sub(stored, from + 1, to + 1)
end

local refused, release, first, at, arg = {}, ARGV[3] == '1', 1, 1, 9
for hash = count + 1, locks - 1 do
  local fields, filled, runs = {}, 0, nil
  runs, at = read('>I2', plan, at)
  for _ = 1, runs do
    local length, action, seen_kind, kind, expiry, slack, topped_up, until_, from, to, old_times, times
    length, action, seen_kind, kind, expiry, slack, topped_up, until_, from, to, old_times, times, at =
      read('>I2BBBI6I2I6sssI2c0I2c0', plan, at)
    for i = first, first + length - 1 do
      local seen, value, refusal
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
      elseif action == RENEW and piece(i, from, to) ~= old_times then
        -- Only an envelope that still has our times gets new ones.
        refusal = CHANGED
      elseif action == RENEW then
        redis.call('SETRANGE', KEYS[i], from, times)
        expire(i, until_)
      elseif action == WRITE then
        write(i, kind, value, until_)
      elseif action == DELETE then
        redis.call('DEL', KEYS[i])
      end
      if refusal then
        refused[#refused + 1] = 2 * (i - 1) + refusal
      else
        fields[filled + 1], fields[filled + 2], filled = KEYS[i], sub(plan, at, at + RECORD - 1), filled + 2
      end
      at = at + RECORD
    end
    first = first + length
  end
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
