-- Ends leases on one lock and places in its queue, and hands the lock on.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: its token, its entry ('' if it cannot
--        be in the queue), and the ms for which its lease must stay (0 to end it now)
-- Reply  'released', then a member's number and its answer wherever that differs:
--        { 'gone' }       it held nothing
--        { 'forgotten' }  it held nothing, but the server may have lost it

local server, queue = require('server'), require('queue')
local sub = string.sub
local args = ARGV
server.allow_at_maxmemory()

-- One exclusive holder passing the lock to the next is what a hot lock waits for, and this takes half
-- the time of the general way below. It changes nothing unless all goes well.
if #args == 6 and args[5] == '' and args[6] == '0' then
  local value = redis.pcall('GET', KEYS[2])
  if type(value) == 'string' and sub(value, 1, 38) == 'rl1:' .. args[4] .. ':x' then
    local entry, ms = queue.head()
    local fence = ms and sub(entry, 60, 60) == 'x' and not server.recovering() and string.format('%d', server.fence())
    if fence and queue.tell(entry, fence, ms) then
      queue.drop(entry)
      server.save()
      value = sub(entry, 23, 60) .. 'q' .. sub(entry, 62) .. ':' .. fence
      redis.call('SET', KEYS[2], value, 'PX', string.format('%d', ms))
      return 'released'
    end
  end
end

local lock = require('lock')
local tokens = {}
for at = 4, #args, 3 do
  tokens[#tokens + 1] = args[at]
end
if lock.group then
  lock.group.fetch(tokens)
end

local reply = { 'released' }
for i, token in ipairs(tokens) do
  local h, entry, stay = lock.find(token), args[3 * i + 2], args[3 * i + 3]
  if entry ~= '' then
    queue.drop(entry)
  end
  if not h then
    reply[#reply + 1] = i
    reply[#reply + 1] = { server.recovering() and 'forgotten' or 'gone' }
  elseif stay == '0' then
    lock.remove(h)
  else
    lock.update(h, server.now() + stay)
  end
end

require('handoff')()
lock.save()
return reply
