-- Returns a filter's header. One that is absent, or that an app began, is first given a header that
-- no other has had, so that a build can tell whether the filter was lost meanwhile.
-- KEYS: the filter.  ARGV: the header that an app writes, the new one, and its life.
local header = redis.call('GETRANGE', KEYS[1], 0, #ARGV[1] - 1)
if header == ARGV[1] then
  redis.call('SETRANGE', KEYS[1], 0, ARGV[2])
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
elseif #header < #ARGV[1] or string.sub(header, 1, 4) ~= 'KWB1' then
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
else
  return header
end
return ARGV[2]
