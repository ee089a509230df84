-- Tells which keys of a batch are Redlatch locks, without reading other programs' large values.
--
-- KEYS   a key per member
-- Reply  '', then the number of each member that is a lock and "PTTL VALUE"

local call = redis.call
local reply, size = { '' }, 1
for i, key in ipairs(KEYS) do
  if redis.pcall('GETRANGE', key, '0', '3') == 'rl1:' then
    reply[size + 1], reply[size + 2], size = i, string.format('%d ', call('PTTL', key)) .. call('GET', key), size + 2
  end
end
return reply
