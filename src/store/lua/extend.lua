-- Moves the expiry of each key that still has the one that was seen. Returns the positions of the others.
-- KEYS: the keys.  ARGV: now, and for each key the expiry seen, its slack and the new one, or '' for none.
local changed = {}
for i = 1, #KEYS do
  if expires(i, tonumber(ARGV[3 * i - 1]), tonumber(ARGV[3 * i]), -1) then
    expire(i, ARGV[3 * i + 1])
  else
    changed[#changed + 1] = i - 1
  end
end
return changed
