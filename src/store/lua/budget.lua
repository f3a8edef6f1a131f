-- Spends one request of an origin's budget and returns 0, or returns the milliseconds until one is free.
-- The key holds the moment at which every request so far will have been paid for.
-- KEYS: the budget.  ARGV: now, milliseconds per request, milliseconds of burst.
local cost, burst, moment = tonumber(ARGV[2]), tonumber(ARGV[3]), clock()
local paid = math.max(tonumber(call('GET', KEYS[1])) or 0, moment)
if paid - burst > moment then return math.ceil(paid - burst - moment) end
call('SET', KEYS[1], string.format('%.3f', paid + cost), 'PX', math.ceil(paid + cost - moment) + 1000)
return 0
