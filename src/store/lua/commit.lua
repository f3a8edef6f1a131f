-- Writes each key whose bytes and expiry are still the ones that were seen, with its record.
-- Returns the positions of the keys that have changed, or nil if the lock is lost.
--
-- KEYS: the keys, the hashes of their records, locks.
-- ARGV: now, token, release?, record life, rounds of tidying, how many keys, plan, values.
-- The plan has, for each hash, a count and then that many steps. The values are, for each key in
-- turn, the bytes that were seen, if any, and the bytes to SET, if any.
local KEYS, ARGV, read = KEYS, ARGV, struct.unpack
local locks, token, count, plan = KEYS[#KEYS], ARGV[2], tonumber(ARGV[6]), ARGV[7]
local SET, DELETE, RENEW = 1, 2, 3

if not live_lock(locks, token) then return false end

local function set(key, value, until_, ...)
  if until_ == '' then return call('SET', key, value, ...) end
  return call('SET', key, value, 'PXAT', until_, ...)
end

local values
local changed, first, at, arg = {}, 1, 1, 8
for hash = count + 1, #KEYS - 1 do
  local fields, filled, steps = {}, 0, nil
  steps, at = read('>I2', plan, at)
  for i = first, first + steps - 1 do
    local key, seen, value = KEYS[i], false, nil
    local action, had_bytes, expiry, slack, topped_up, until_, offset, patch, record
    action, had_bytes, expiry, slack, topped_up, until_, offset, patch, record, at = read('>BBI6I2I6ssBc0c44', plan, at)
    if had_bytes == 1 then seen, arg = ARGV[arg], arg + 1 end
    if action == SET then value, arg = ARGV[arg], arg + 1 end

    local unchanged
    if action == SET and expiry == 0 then
      -- NX is the whole guard of a key that was absent.
      unchanged = set(key, value, until_, 'NX')
    else
      values = values or call('MGET', unpack(KEYS, 1, count))
      unchanged = values[i] == seen and expires(key, expiry, slack, topped_up)
      if unchanged and action == RENEW then
        if patch ~= '' then call('SETRANGE', key, offset, patch) end
        if until_ == '' then call('PERSIST', key) else call('PEXPIREAT', key, until_) end
      elseif unchanged and action == SET then
        set(key, value, until_)
      elseif unchanged and action == DELETE then
        call('DEL', key)
      end
    end
    if unchanged then
      fields[filled + 1], fields[filled + 2], filled = key, record, filled + 2
    else
      changed[#changed + 1] = i - 1
    end
  end
  first = first + steps
  if filled > 0 then
    call('HSET', KEYS[hash], unpack(fields))
    outlive(KEYS[hash], ARGV[4])
  end
end

-- Fields have no TTL of their own, so records of unlisted keys go as Redis's own keys do: sample
-- a few, and go on while many are dead.
local records = KEYS[count + 1 + now % (#KEYS - count - 1)]
for _ = 1, tonumber(ARGV[5]) do
  local sample, dead = call('HRANDFIELD', records, '12', 'WITHVALUES'), {}
  for i = 1, #sample, 2 do
    if read('>I6', sample[i + 1]) <= now then dead[#dead + 1] = sample[i] end
  end
  if #dead > 0 then call('HDEL', records, unpack(dead)) end
  if #dead < 3 then break end
end

if ARGV[3] == '1' then call('HDEL', locks, token) end
return changed
