-- Puts a draft in its filter's place, with the ids that were added since the journal was read.
-- Returns 0, and changes nothing, if the filter was lost or replaced or the draft is not whole.
-- KEYS: the filter, the draft.
-- ARGV: the filter's header, where its unread journal starts, the draft's length, its life.
local filter, draft, HEADER = KEYS[1], KEYS[2], #ARGV[1]
if redis.call('GETRANGE', filter, 0, HEADER - 1) ~= ARGV[1] then return 0 end
if redis.call('STRLEN', draft) ~= tonumber(ARGV[3]) then return 0 end

local hashes, bits = struct.unpack('>I4I4', redis.call('GETRANGE', draft, 4, 11))
if redis.call('STRLEN', filter) > tonumber(ARGV[2]) then
  local unread = redis.call('GETRANGE', filter, ARGV[2], -1)
  for at = 1, #unread, 8 do
    local a, b = struct.unpack('>I4I4', unread, at)
    for i = 0, hashes - 1 do redis.call('SETBIT', draft, HEADER * 8 + (a + i * b + i * i * i) % bits, 1) end
  end
  redis.call('APPEND', draft, unread)
end
redis.call('RENAME', draft, filter)
redis.call('PEXPIRE', filter, ARGV[4])
return 1
