-- Moves the expiry of each key that still has the one that was seen. Returns the positions of the others.
-- KEYS: the keys.  ARGV: now, and for each key the expiry seen, its slack and the new one, or '' for none.
local changed = {}
for i, key in ipairs(KEYS) do
  local until_ = ARGV[3 * i + 1]
  if not expires(key, tonumber(ARGV[3 * i - 1]), tonumber(ARGV[3 * i]), -1) then
    changed[#changed + 1] = i - 1
  elseif until_ == '' then
    call('PERSIST', key)
  else
    call('PEXPIREAT', key, until_)
  end
end
return changed
