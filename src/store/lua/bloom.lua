-- Adds ids to a Bloom filter, or checks them. It stands alone, so that apps in any language can run it.
-- KEYS: the filter.  ARGV: 'add' or 'check', and then the ids.
-- Returns, for each id, 1 if it may exist and 0 if it cannot.
local adding, HEADER, MOST_JOURNAL = ARGV[1] == 'add', 40, 2 ^ 26
local header, hashes, bits = redis.call('GETRANGE', KEYS[1], 0, HEADER - 1), 0, 0
local known = #header == HEADER and string.sub(header, 1, 4) == 'KWB1'
if known then hashes, bits = struct.unpack('>I4I4', header, 5) end

-- With no hashes a filter passes everything, and keeps its journal for the service's next build.
if adding and (not known or redis.call('STRLEN', KEYS[1]) - bits / 8 > MOST_JOURNAL) then
  hashes = 0
  redis.call('SET', KEYS[1], 'KWB1' .. string.rep('\0', HEADER - 4), 'EX', 86400)
end

local answers = {}
for n = 2, #ARGV do
  local digest, answer = redis.sha1hex(ARGV[n]), 1
  local a, b = tonumber(string.sub(digest, 1, 8), 16), tonumber(string.sub(digest, 9, 16), 16)
  for i = 0, hashes - 1 do
    local offset = HEADER * 8 + (a + i * b + i * i * i) % bits
    if adding then
      redis.call('SETBIT', KEYS[1], offset, 1)
    elseif redis.call('GETBIT', KEYS[1], offset) == 0 then
      answer = 0
      break
    end
  end
  if adding then redis.call('APPEND', KEYS[1], struct.pack('>I4I4', a, b)) end
  answers[n - 1] = answer
end
return answers
