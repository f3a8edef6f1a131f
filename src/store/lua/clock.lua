-- Milliseconds on this node. ARGV[1] is the caller's estimate, for servers that refuse TIME here.
local function clock()
  local time = redis.pcall('TIME')
  if time.err then return tonumber(ARGV[1]) end
  return time[1] * 1000 + time[2] / 1000
end

local now = math.floor(clock())

-- Makes the key at a position live for at least `span`. The spare tenth saves the next calls a command.
local function outlive(own, span)
  if redis.call('PTTL', KEYS[own]) < tonumber(span) then redis.call('PEXPIRE', KEYS[own], math.ceil(span * 1.1)) end
end

-- The entry of the lock `token`, if its lease still runs. An entry starts with its deadline.
local function live_lock(locks, token)
  local entry = redis.call('HGET', KEYS[locks], token)
  return entry and struct.unpack('>I6', entry) > now and entry
end

