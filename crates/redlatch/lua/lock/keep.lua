-- Prolongs leases on one lock, in any mode. During a grace period it also takes back those that the
-- server forgot, with their fences.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: its holder's text and its TTL in ms
-- Reply  { 'held' }, then the number of each member whose lease is over and { 'gone' }

local server, holder, lock = require('server'), require('holder'), require('lock')
server.allow_at_maxmemory()

local members, tokens = {}, {}
for at = 4, #ARGV, 2 do
  local h = holder.parse(ARGV[at])
  h.ttl = ARGV[at + 1] + 0
  members[#members + 1], tokens[#tokens + 1] = h, h.token
end
if lock.group then
  lock.group.fetch(tokens)
end

local function top_fence()
  return lock.group and lock.group.top_fence or holder.fence(lock.sole.text)
end

local function reclaim(h, outdated)
  if lock.foreign or not server.recovering() then
    return false
  end
  if outdated then
    lock.remove(outdated)
  end
  -- Each holder brings the limit that it asked for, so a resize shows only in the later ones.
  if h.mode == 's' and lock.mode == 's' and h.limit > lock.limit then
    lock.limit, lock.resized, lock.changed = h.limit, '!', true
  end
  -- An old snapshot can bring back holders that `h` has since replaced. They have lower fences and a
  -- mode that it excludes. Permits of a semaphore never prove that, so they stay.
  local fence = holder.fence(h.text)
  if not lock.fits(h) and (h.mode ~= 's' or lock.mode ~= 's') and top_fence() < fence then
    lock.clear()
  end
  if not lock.fits(h) then
    return false
  end
  server.raise_fence(fence)
  lock.add(h, fence, server.now() + h.ttl)
  return true
end

local reply = { { 'held' } }
for i, h in ipairs(members) do
  local own = lock.find(h.token)
  local is_current = own and own.edits >= h.edits
  -- A Redlock server that missed an upgrade still admits readers, so it must not vouch for a writer.
  if is_current and (own.mode == 'x' or h.mode ~= 'x') then
    lock.prolong(own, h.ttl)
  elseif is_current or not reclaim(h, own) then
    reply[#reply + 1] = i
    reply[#reply + 1] = { 'gone' }
  end
end

lock.save()
return reply
