-- Frees each lock of a batch that its member holds alone and nobody waits for.
--
-- KEYS   a lock per member
-- ARGV   per member, the first 39 bytes of its holder's text, without a mark
-- Reply  { 'released' }, then the number of each member that needs lock/leave and { 'unsure' }

local sub = string.sub
local keys, args = KEYS, ARGV
local values = redis.call('MGET', unpack(keys))
local reply, freed, count = { { 'released' } }, {}, 0

for i = 1, #keys do
  local value = values[i]
  if value and sub(value, 1, 39) == args[i] then
    count = count + 1
    freed[count] = keys[i]
  else
    reply[#reply + 1] = i
    reply[#reply + 1] = { 'unsure' }
  end
end
if count > 0 then
  redis.call('DEL', unpack(freed))
end
return reply
