-- Ends every lease on one lock, tells the holders, and hands the lock on.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: the fence that it saw (so that a late
--        request spares the next holder), and '' or '=' and the exact value that the key must have
-- Reply  false, then each member's number and its answer:
--        'released'
--        { 'gone' }                what it saw is no longer there
--        { 'busy', 0, -1, '' }     the key is another program's, or has another value

local server, holder = require('server'), require('holder')
local lock = require('lock')
server.allow_at_maxmemory()

local function first_fence()
  return lock.group and lock.group.first_fence or holder.fence(lock.sole.text)
end

local function force(seen, value)
  if not lock.foreign and (not lock.mode or first_fence() > seen) then
    return { 'gone' }
  elseif (lock.foreign or value) and redis.pcall('GET', KEYS[2]) ~= value then
    return { 'busy', 0, -1, '' }
  end
  lock.foreign = nil
  lock.clear()
  local left = server.recovering()
  if left then
    -- Without a later fence in its place, the holder would take the lock back as forgotten.
    lock.grant(holder.parse('rl1:' .. string.rep('f', 32) .. ':x-0:1/1:0::broken'), left)
  end
  redis.pcall('PUBLISH', ARGV[3] .. 'broken', '!' .. KEYS[2])
  return 'released'
end

local reply = { false }
for at = 4, #ARGV, 2 do
  reply[#reply + 1] = at / 2 - 1
  reply[#reply + 1] = force(tonumber(ARGV[at]), string.match(ARGV[at + 1], '^=(.*)'))
end
require('handoff')()
lock.save()
return reply
