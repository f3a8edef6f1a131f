-- Comparing and writing a value of any type. A collection comes packed, each item after four bytes of length.
local STRING, HASH, LIST, SET, ZSET = 1, 2, 3, 4, 5

local function unpacked(packed)
  local items, count, at, length, read = {}, 0, 1, #packed, struct.unpack
  while at <= length do
    count = count + 1
    items[count], at = read('>I4c0', packed, at)
  end
  return items
end

-- Whether a key holds exactly `value`. One of another type answers with an error, which equals nothing.
local function holds(i, kind, value)
  if kind == STRING then return redis.pcall('GET', KEYS[i]) == value end
  local items, names, found = unpacked(value), {}, nil
  if kind == LIST then
    found = redis.pcall('LRANGE', KEYS[i], 0, #items)
    for n = 1, #items + 1 do
      if found[n] ~= items[n] then return false end
    end
    return true
  elseif kind == SET then
    if redis.pcall('SCARD', KEYS[i]) ~= #items then return false end
    for _, is_member in ipairs(redis.call('SMISMEMBER', KEYS[i], unpack(items))) do
      if is_member == 0 then return false end
    end
    return true
  end
  for n = 1, #items / 2 do names[n] = items[2 * n - 1] end
  if kind == HASH then
    found = redis.pcall('HLEN', KEYS[i]) == #names and redis.call('HMGET', KEYS[i], unpack(names))
  else
    found = redis.pcall('ZCARD', KEYS[i]) == #names and redis.call('ZMSCORE', KEYS[i], unpack(names))
  end
  for n = 1, #names do
    local theirs, ours = found and found[n], items[2 * n]
    if theirs ~= ours and not (theirs and kind == ZSET and tonumber(theirs) == tonumber(ours)) then return false end
  end
  return true
end

-- With 'NX' it writes only a key that is absent. Returns whether it wrote.
local function write(i, kind, value, until_, ...)
  if kind == STRING and until_ == '' then return redis.call('SET', KEYS[i], value, ...) end
  if kind == STRING then return redis.call('SET', KEYS[i], value, 'PXAT', until_, ...) end
  if ... and redis.call('EXISTS', KEYS[i]) == 1 then return false end
  local items = unpacked(value)
  if kind == ZSET then
    for n = 1, #items, 2 do items[n], items[n + 1] = items[n + 1], items[n] end
  end
  -- Redis checks for free memory only at a script's first write, and a DEL always passes that check.
  if not ... then redis.call('SET', KEYS[i], '') end
  redis.call('DEL', KEYS[i])
  if kind == HASH then redis.call('HSET', KEYS[i], unpack(items))
  elseif kind == LIST then redis.call('RPUSH', KEYS[i], unpack(items))
  elseif kind == SET then redis.call('SADD', KEYS[i], unpack(items))
  else redis.call('ZADD', KEYS[i], unpack(items)) end
  if until_ ~= '' then expire(i, until_) end
  return true
end

