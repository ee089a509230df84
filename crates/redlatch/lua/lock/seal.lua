-- Records the fences that a Redlock majority agreed on, so that later ones are greater.
--
-- KEYS   the server's record, then a lock per member
-- ARGV   the gate, then per member: its holder's text up to the colon after the edits, and its fence
-- Reply  { 'held' }, then the number of each exclusive member that no longer holds and { 'gone' }

local server, holder = require('server'), require('holder')
local call, sub = redis.call, string.sub
local keys, args = KEYS, ARGV
local values = call('MGET', unpack(keys, 2))
local reply = { { 'held' } }

for i = 1, #values do
  local value, head, fence = values[i] or '', args[2 * i + 1], tonumber(args[2 * i + 2])
  server.raise_fence(fence)
  if sub(value, 1, 36) == sub(head, 1, 36) then
    -- One that arrives after an edit must not take back the fence of an upgrade.
    if sub(value, 1, #head) == head or holder.fence(value) < fence then
      call('SET', keys[i + 1], holder.with_fence(value, fence), 'KEEPTTL')
    end
  elseif sub(head, 38, 38) == 'x' then
    reply[#reply + 1] = i
    reply[#reply + 1] = { 'gone' }
  end
end
server.save()
return reply
