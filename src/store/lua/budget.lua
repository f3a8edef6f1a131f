-- Spends one request of an origin's budget and returns 0, or returns the milliseconds until one is free.
-- The key holds the moment at which every request so far will have been paid for.
-- KEYS: the budget.  ARGV: now, milliseconds per request, milliseconds of burst, the caller's first request?
local cost, burst, moment = tonumber(ARGV[2]), tonumber(ARGV[3]), clock()
-- A budget that is not there may have been flushed or evicted just as it was spent, so it
-- starts empty, unless the caller has never seen it.
local paid = math.max(tonumber(redis.call('GET', KEYS[1])) or ARGV[4] == '1' and 0 or moment + burst, moment)
if paid > moment + burst then return math.ceil(paid - burst - moment) end
redis.call('SET', KEYS[1], string.format('%.3f', paid + cost), 'PX', math.ceil(paid + cost - moment) + 86400000)
return 0
