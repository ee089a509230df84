-- Ends leases on one lock and places in its queue, and hands the lock on.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: its token, its entry ('' if it cannot
--        be in the queue), and the ms for which its lease must stay (0 to end it now)
-- Reply  { 'released' }, then a member's number and its answer wherever that differs:
--        { 'gone' }       it held nothing
--        { 'forgotten' }  it held nothing, but the server may have lost it

local server, lock = require('server'), require('lock')
local args = ARGV
server.allow_at_maxmemory()

local tokens = {}
for at = 4, #args, 3 do
  tokens[#tokens + 1] = args[at]
end
if lock.group then
  lock.group.fetch(tokens)
end

local reply = { { 'released' } }
for i, token in ipairs(tokens) do
  local h, entry, stay = lock.find(token), args[3 * i + 2], args[3 * i + 3]
  if entry ~= '' then
    require('queue').drop(entry)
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
