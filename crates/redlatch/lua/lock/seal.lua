-- Records the fences that a Redlock majority agreed on, wherever the token still holds.
--
-- KEYS   the server's record, then a lock per member
-- ARGV   the gate, then per member: the first 36 bytes of its holder's text, and its fence
-- Reply  { 'held' }, then the number of each member that does not hold and { 'gone' }

local server, holder = require('server'), require('holder')
local call, sub = redis.call, string.sub
local keys, args = KEYS, ARGV
local values = call('MGET', unpack(keys, 2))
local reply = { { 'held' } }

for i = 1, #values do
  local value, fence = values[i], tonumber(args[2 * i + 2])
  if value and sub(value, 1, 36) == args[2 * i + 1] then
    server.raise_fence(fence)
    if holder.fence(value) < fence then
      call('SET', keys[i + 1], holder.with_fence(value, fence), 'KEEPTTL')
    end
  else
    reply[#reply + 1] = i
    reply[#reply + 1] = { 'gone' }
  end
end
server.save()
return reply
