-- Changes leases on one lock by hand: their time, their mode, or the process that has them.
--
-- An edit names the count of edits that it follows, so one that arrives late changes nothing.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: its token, its count of edits, what
--        to do ('extend', 'resume', 'upgrade', 'downgrade'), and a TTL in ms, which only 'extend' may
--        shorten it to
-- Reply  false, then each member's number and its answer:
--        { 'edited', the holder's text, ms left }
--        { 'stale', the count of edits }
--        { 'gone' }
--        { 'busy', 0, -1, the lock's value }    others share the lock
--        { 'recovering', 0, ms left, cause }

local server, holder = require('server'), require('holder')
local lock = require('lock')
server.allow_at_maxmemory()

local function convert(h, mode, fence)
  local expires = lock.expiry(h)
  lock.clear()
  h.mode, h.limit, h.text = mode, mode == 'x' and 1 or 0, holder.with_fence(h.text, fence)
  lock.add(h, fence, expires)
  lock.mark = 'q'
end

local function edit(token, edits, action, ttl)
  local h = lock.find(token)
  if not h or h.edits < edits then
    return { 'gone' }
  elseif action ~= 'resume' and h.edits > edits then
    return { 'stale', h.edits }
  end
  if action == 'resume' or action == 'upgrade' then
    local left, cause = server.recovering()
    if left then
      return { 'recovering', 0, left, cause }
    end
  end

  if action == 'upgrade' and h.mode == 'r' then
    if lock.used > 1 then
      return { 'busy', 0, -1, lock.value }
    end
    convert(h, 'x', server.fence())
  elseif action == 'downgrade' and h.mode == 'x' then
    convert(h, 'r', holder.fence(h.text))
  end
  h.edits = h.edits + 1
  h.text = holder.render(h, '-', lock.limit, '')
  if action == 'extend' then
    lock.update(h, server.now() + ttl)
  else
    lock.prolong(h, ttl)
  end
  return { 'edited', h.text, math.max(h.expires - server.now() - 1, 0) }
end

local reply = { false }
for at = 4, #ARGV, 4 do
  reply[#reply + 1] = at / 4
  reply[#reply + 1] = edit(ARGV[at], tonumber(ARGV[at + 1]), ARGV[at + 2], tonumber(ARGV[at + 3]))
end
require('handoff')()
lock.save()
return reply
