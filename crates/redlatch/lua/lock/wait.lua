-- Asks for one lock in turn: joins its queue, keeps a place there, or claims what was offered.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: its entry, its TTL in ms, and its
--        place: '' to stay out of the queue, else 'l' (listens) or 'p' (polls) and its ticket or 0
-- Reply  false, then each member's number and its answer:
--        { 'granted', fence, 1 if the batched release will do }
--        { 'busy', ticket, ms until it is worth asking again, the lock's value or '' }
--        { 'recovering', ticket, ms left, cause }
--        { 'limit', the holders' limit }

local server, holder = require('server'), require('holder')
local lock, queue = require('lock'), require('queue')
local sub = string.sub
local args = ARGV

local members, tokens, calling, returning = {}, {}, {}, 0
for at = 4, #args, 3 do
  local entry, place = args[at], args[at + 2]
  local h = queue.parse(entry)
  local i = #members + 1
  h.entry, h.ttl = entry, args[at + 1] + 0
  if place ~= '' then
    h.ticket, h.listens = sub(place, 2) + 0, sub(place, 1, 1) == 'l'
    h.returns = h.ticket > 0
  end
  members[i], tokens[i], calling[entry] = h, h.token, true
end
lock.fetch(tokens)

-- Those that had a place take it again before anyone is admitted.
for _, h in ipairs(members) do
  if h.returns and not lock.find(h.token) and not lock.disagrees(h, true) then
    queue.join(h.entry, h.ticket, h.listens)
    returning = returning + 1
  end
end
if returning > 0 then
  queue.sweep(returning + 8)
end
queue.admit(calling)

local function ask(h)
  local own, fits = lock.find(h.token), lock.fits(h)
  if not own and lock.disagrees(h, h.returns) then
    return { 'limit', lock.limit }
  end
  -- A waiter behind a holder needs no word on the server's state, which is the costly part.
  local left, cause
  if own or fits or not h.ticket then
    left, cause = server.recovering()
  end
  if own and not left then
    lock.prolong(own, h.ttl)
    return { 'granted', holder.fence(own.text) }
  elseif fits and not left and queue.is_empty() then
    lock.grant(h, h.ttl)
    return { 'granted', h.fence }
  end
  if h.ticket == 0 and not own then
    h.ticket = queue.join(h.entry, 0, h.listens)
  end
  return left and { 'recovering', h.ticket or 0, left, cause } or { 'busy', h.ticket or 0 }
end

local reply = { false }
for i, h in ipairs(members) do
  reply[2 * i], reply[2 * i + 1] = i, ask(h)
end
queue.save()

local plain, expiry = lock.is_plain() and 1 or 0, nil
for i, h in ipairs(members) do
  local answer = reply[2 * i + 1]
  if answer[1] == 'granted' then
    answer[3] = plain
  elseif answer[1] == 'busy' then
    expiry = expiry or (queue.is_unfinished() and 0 or lock.next_expiry())
    -- Those far back come later, so that a short lease does not wake the whole queue at once.
    local soon = h.ticket and expiry >= 0 and expiry < 800
    answer[3] = soon and math.max(expiry, math.floor(queue.rank(h.entry) / 10)) or expiry
    answer[4] = lock.value or ''
  end
end
return reply
