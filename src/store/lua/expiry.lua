local NEVER = 2 ^ 46

-- Whether a key expires between `at` and `at + slack`, or at `other`.
-- An absent key counts as expiring at 0, and one without a TTL at NEVER.
local expires

if redis.REDIS_VERSION_NUM then
  expires = function(i, at, slack, other)
    local actual = redis.call('PEXPIRETIME', KEYS[i])
    if actual < 0 then actual = actual == -1 and NEVER or 0 end
    return actual >= at and actual <= at + slack or actual == other
  end
else
  -- Before Redis 7 there is only PTTL, and the clock moves while a script runs.
  expires = function(i, at, slack, other)
    local before = math.floor(clock())
    local left = redis.call('PTTL', KEYS[i])
    if left < 0 then return (left == -1 and NEVER or 0) == at end
    local earliest, latest = before + left, clock() + left
    return latest >= at and earliest <= at + slack or latest >= other and earliest <= other
  end
end

-- `until_` is an instant, or '' for no TTL.
local function expire(i, until_)
  if until_ == '' then redis.call('PERSIST', KEYS[i]) else redis.call('PEXPIREAT', KEYS[i], until_) end
end

