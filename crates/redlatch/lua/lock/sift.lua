-- Tells which keys of a batch are Redlatch locks, without reading other programs' large values.
--
-- KEYS   a key per member
-- Reply  { 'gone' }, then the number of each member that is a lock and { 'held' }

local reply = { { 'gone' } }
for i, key in ipairs(KEYS) do
  if redis.pcall('GETRANGE', key, '0', '3') == 'rl1:' then
    reply[#reply + 1] = i
    reply[#reply + 1] = { 'held' }
  end
end
return reply
