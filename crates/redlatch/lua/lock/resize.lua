-- Changes the limit of a semaphore that is in use, and admits the waiters that then fit.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: the limit that it last saw (so that a
--        late request changes nothing), and the new limit
-- Reply  { 'held' } once the limit is the new one, or { 'gone' } if no permit is held; then the
--        number of each member that saw another limit, and { 'limit', the limit }

local server, lock = require('server'), require('lock')
if lock.mode ~= 's' then
  return { { 'gone' } }
end
server.allow_at_maxmemory()

local reply = { { 'held' } }
for at = 4, #ARGV, 2 do
  local seen, wanted = tonumber(ARGV[at]), tonumber(ARGV[at + 1])
  if lock.limit == seen then
    lock.limit, lock.resized, lock.changed = wanted, '!', true
  elseif lock.limit ~= wanted then
    reply[#reply + 1] = at / 2 - 1
    reply[#reply + 1] = { 'limit', lock.limit }
  end
end
require('handoff')()
lock.save()
return reply
