-- Takes each free lock of a batch. It neither queues nor shares.
--
-- KEYS   the server's record, then a lock per member
-- ARGV   the gate, then per member: its holder's text without the fence, and its TTL in ms
-- Reply  the usual answer, then a member's number and its answer wherever that differs:
--        the fence alone, for a grant; that is the whole reply if every member has it
--        { 'busy', 0, ms left, the lock's value or '' if it is not ours }
--        { 'recovering', 0, ms left, cause }

local server = require('server')
local call, sub = redis.call, string.sub
local keys, args = KEYS, ARGV

local left, cause = server.recovering()
if left then
  server.save()
  return { { 'recovering', 0, left, cause } }
end

-- One fence serves the whole batch, since no name is granted twice in it.
local fence = server.fence()
server.save()
local ending = string.format(':%d', fence)
local reply

for i = 2, #keys do
  local key, text, ttl = keys[i], args[2 * i - 1], args[2 * i]
  if not call('SET', key, text .. ending, 'NX', 'PX', ttl) then
    local value = redis.pcall('GET', key)
    if type(value) ~= 'string' or sub(value, 1, 4) ~= 'rl1:' then
      value = ''
    end
    reply = reply or { fence }
    reply[#reply + 1] = i - 1
    if sub(value, 1, 36) == sub(text, 1, 36) then
      local holder = require('holder')
      holder.prolong(key, ttl)
      reply[#reply + 1] = holder.fence(value)
    else
      reply[#reply + 1] = { 'busy', 0, call('PTTL', key), value }
    end
  end
end
return reply or fence
