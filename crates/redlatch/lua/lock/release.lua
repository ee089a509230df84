-- Frees each lock of a batch that its member holds alone and nobody waits for.
--
-- KEYS   a lock per member
-- ARGV   per member, the first 39 bytes of its holder's text, without a mark
-- Reply  'released' alone, or followed by the number of each member that needs lock/leave and
--        { 'unsure' }

local sub = string.sub
local keys, args = KEYS, ARGV
local values = redis.call('MGET', unpack(keys))
local count, reply = 0, nil

for i = 1, #keys do
  local value = values[i]
  if value and sub(value, 1, 39) == args[i] then
    -- The values that have been read make room for the keys to free.
    count = count + 1
    values[count] = keys[i]
  else
    reply = reply or { 'released' }
    reply[#reply + 1] = i
    reply[#reply + 1] = { 'unsure' }
  end
end
if count > 0 then
  redis.call('DEL', unpack(values, 1, count))
end
return reply or 'released'
