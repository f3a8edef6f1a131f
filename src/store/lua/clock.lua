-- Some proxies refuse a script unless each call is `redis.call` with a literal command and its key as `KEYS[...]`.
-- So functions here take the position of a key, not its name.

-- Milliseconds on this node. ARGV[1] is the caller's estimate, for servers that refuse TIME here.
local function clock()
  local time = redis.pcall('TIME')
  if time.err then return tonumber(ARGV[1]) end
  return time[1] * 1000 + time[2] / 1000
end

local now = math.floor(clock())

-- Makes a key live for at least `span`. The spare tenth saves the next calls a command.
local function outlive(i, span)
  if redis.call('PTTL', KEYS[i]) < tonumber(span) then redis.call('PEXPIRE', KEYS[i], math.ceil(span * 1.1)) end
end

-- The entry of the lock `token`, if its lease still runs. An entry starts with its deadline.
local function live_lock(i, token)
  local entry = redis.call('HGET', KEYS[i], token)
  return entry and struct.unpack('>I6', entry) > now and entry
end

