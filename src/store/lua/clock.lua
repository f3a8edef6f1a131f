local call = redis.call

-- Milliseconds on this node. ARGV[1] is the caller's estimate, for servers that refuse TIME here.
local function clock()
  local time = redis.pcall('TIME')
  if time.err then return tonumber(ARGV[1]) end
  return time[1] * 1000 + time[2] / 1000
end

local now = math.floor(clock())

-- Makes `key` live for at least `span`. The spare tenth saves the next calls a command.
local function outlive(key, span)
  if call('PTTL', key) < tonumber(span) then call('PEXPIRE', key, math.ceil(span * 1.1)) end
end

-- The entry of the lock `token`, if its lease still runs. An entry starts with its deadline.
local function live_lock(locks, token)
  local entry = call('HGET', locks, token)
  return entry and struct.unpack('>I6', entry) > now and entry
end

