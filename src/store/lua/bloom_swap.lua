-- Puts a draft in its filter's place, with the ids that were added since the journal was read.
-- Returns 0, and changes nothing, if the filter was lost or replaced or the draft is not whole.
-- KEYS: the filter, the draft.
-- ARGV: the filter's header, where its unread journal starts, the draft's length, its life.
local HEADER = #ARGV[1]
if redis.call('GETRANGE', KEYS[1], 0, HEADER - 1) ~= ARGV[1] then return 0 end
if redis.call('STRLEN', KEYS[2]) ~= tonumber(ARGV[3]) then return 0 end

local hashes, bits = struct.unpack('>I4I4', redis.call('GETRANGE', KEYS[2], 4, 11))
if redis.call('STRLEN', KEYS[1]) > tonumber(ARGV[2]) then
  local unread = redis.call('GETRANGE', KEYS[1], ARGV[2], -1)
  for at = 1, #unread, 8 do
    local a, b = struct.unpack('>I4I4', unread, at)
    for i = 0, hashes - 1 do redis.call('SETBIT', KEYS[2], HEADER * 8 + (a + i * b + i * i * i) % bits, 1) end
  end
  redis.call('APPEND', KEYS[2], unread)
end
redis.call('RENAME', KEYS[2], KEYS[1])
redis.call('PEXPIRE', KEYS[1], ARGV[4])
return 1
