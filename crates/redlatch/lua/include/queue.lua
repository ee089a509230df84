-- The waiters of one lock, and the handoff to them.
--
-- KEYS[5]  a sorted set: entry -> ticket. The lowest ticket is served first.
-- KEYS[6]  a sorted set: entry -> twice the time in ms at which it lapses, plus 1 if the waiter
--          listens on its channel
-- ARGV[3]  what channel names start with
--
-- An entry is "CLIENT:OFFER:TEXT": 16 digits that end its client's channel, 4 digits of ms for which
-- to keep the lock for it, and its holder's text without the fence.

local server, holder, lock = require('server'), require('holder'), require('lock')
local call, format, sub = redis.call, string.format, string.sub
local QUEUE, BEATS = KEYS[5], KEYS[6]
local LAPSE, LONGEST_OFFER = 3000, 1000
-- The most waiters that one call admits or passes over.
local BUDGET = 256

local queue = {}
local last_ticket, joined, unfinished

function queue.parse(entry)
  return holder.parse(sub(entry, 23))
end

function queue.drop(entry)
  call('ZREM', BEATS, entry)
  return call('ZREM', QUEUE, entry) == 1
end

-- 0 if nobody waits.
local function tail()
  last_ticket = last_ticket or tonumber(call('ZRANGE', QUEUE, '-1', '-1', 'WITHSCORES')[2]) or 0
  return last_ticket
end

function queue.is_empty()
  return tail() == 0
end

-- Puts `entry` in the queue, or keeps it there, and returns its ticket. A waiter that was passed
-- over brings its first ticket; a newcomer brings 0.
function queue.join(entry, ticket, listens)
  local now = server.now()
  if ticket == 0 then
    ticket = math.max(now * 1000, tail() + 1)
    last_ticket = ticket
    if call('ZADD', QUEUE, 'NX', format('%d', ticket), entry) == 0 then
      ticket = tonumber(call('ZSCORE', QUEUE, entry))
    end
  else
    call('ZADD', QUEUE, 'NX', format('%d', ticket), entry)
  end
  call('ZADD', BEATS, format('%d', (now + LAPSE) * 2 + (listens and 1 or 0)), entry)
  joined = true
  return ticket
end

function queue.rank(entry)
  return call('ZRANK', QUEUE, entry) or 0
end

-- Drops some lapsed waiters, which would otherwise pile up behind a live one.
function queue.sweep(count)
  local limit = format('%d', count)
  for _, entry in ipairs(call('ZRANGEBYSCORE', BEATS, '-inf', format('(%d', server.now() * 2), 'LIMIT', '0', limit)) do
    queue.drop(entry)
  end
end

-- How many clients got the message; not a number where the ACL forbids channels.
local function tell(entry, message)
  return redis.pcall('PUBLISH', ARGV[3] .. sub(entry, 1, 16), message)
end

-- Grants the lock to a waiter for a short time, which the waiter then prolongs. A frozen process
-- cannot hold the others up beyond the time at which its entries lapse.
local function offer(entry, h, beat, is_calling)
  local listens = beat % 2 == 1
  local left = math.floor(beat / 2) - server.now()
  local ms = math.min(listens and tonumber(sub(entry, 18, 21)) or LONGEST_OFFER, math.max(left, 100))
  h.queued = true
  lock.grant(h, ms)
  if not is_calling and tell(entry, format('%s %d %d', h.token, h.fence, ms)) == 0 and listens then
    lock.remove(h)
  end
end

-- Hands the lock to waiters from the head for as long as they fit. The entries in the set `calling`
-- belong to this call, and learn of it from the reply.
function queue.admit(calling)
  for _ = 1, BUDGET do
    local entry = not lock.is_full() and call('ZRANGE', QUEUE, '0', '0')[1]
    if not entry then
      return
    end
    local h, beat = queue.parse(entry), tonumber(call('ZSCORE', BEATS, entry)) or 0
    local is_live = h and beat >= server.now() * 2 and not lock.find(h.token)
    if is_live and lock.disagrees(h, true) then
      tell(entry, h.token)
    elseif is_live then
      if not lock.fits(h) or server.recovering() then
        return lock.mark()
      end
      offer(entry, h, beat, calling and calling[entry])
    end
    queue.drop(entry)
    lock.mark()
  end
  unfinished = true
end

-- Whether `admit` ran out of budget, so that another call should follow soon.
function queue.is_unfinished()
  return unfinished
end

-- Writes everything: the queue's expiry, the lock and the server's record.
function queue.save()
  if joined then
    local lapse = format('%d', LAPSE)
    call('PEXPIRE', QUEUE, lapse)
    call('PEXPIRE', BEATS, lapse)
    lock.mark()
  end
  server.save()
  lock.save(unfinished and format('%d', LONGEST_OFFER))
end

return queue
