-- The waiters of one lock.
--
-- KEYS[5]  a sorted set: entry -> ticket. The lowest ticket is served first.
-- KEYS[6]  a sorted set: entry -> its beat, which is twice the time in ms at which it lapses, plus 1
--          if the waiter listens on its channel
-- ARGV[3]  what channel names start with
--
-- An entry is "CLIENT:OFFER:TEXT": 16 digits that end its client's channel, 4 digits of ms for which
-- to keep the lock for it, and its holder's text without the fence.

local server = require('server')
local call, format, sub = redis.call, string.format, string.sub
local QUEUE, BEATS = KEYS[5], KEYS[6]
local LAPSE = 3000

local queue = { drop = nil, tail = nil, join = nil, save = nil, head = nil, tell = nil }
local last_ticket, returned = nil, 0

function queue.drop(entry)
  call('ZREM', QUEUE, entry)
  call('ZREM', BEATS, entry)
end

-- The last ticket, or 0 if nobody waits. It is read once.
function queue.tail()
  last_ticket = last_ticket or tonumber(call('ZRANGE', QUEUE, '-1', '-1', 'WITHSCORES')[2]) or 0
  return last_ticket
end

-- Puts `entry` in the queue, or keeps it there, and returns its ticket. `place` is 'l' if it listens
-- or else 'p', then its first ticket, or 0 for a newcomer.
function queue.join(entry, place)
  local now, ticket, listens = server.now(), sub(place, 2) + 0, sub(place, 1, 1) == 'l'
  local is_new = ticket == 0
  returned = returned + (is_new and 0 or 1)
  if is_new then
    last_ticket = math.max(now * 1000, queue.tail() + 1)
    ticket = last_ticket
  end
  if call('ZADD', QUEUE, 'NX', format('%d', ticket), entry) == 0 and is_new then
    ticket = tonumber(call('ZSCORE', QUEUE, entry))
  end
  call('ZADD', BEATS, format('%d', (now + LAPSE) * 2 + (listens and 1 or 0)), entry)
  return ticket
end

-- Call it after the joins. The queue then expires with the last of its entries.
function queue.save()
  if returned > 0 then
    -- Lapsed waiters would otherwise pile up behind a live one.
    local before, limit = format('(%d', server.now() * 2), format('%d', returned + 8)
    for _, entry in ipairs(call('ZRANGEBYSCORE', BEATS, '-inf', before, 'LIMIT', '0', limit)) do
      queue.drop(entry)
    end
  end
  local lapse = format('%d', LAPSE)
  call('PEXPIRE', QUEUE, lapse)
  call('PEXPIRE', BEATS, lapse)
end

-- The first entry, if any; for how many ms to offer it the lock, or false if it has lapsed; and
-- whether it listens. An offer ends when its entry would lapse, so a frozen process with many waiters
-- delays the others once.
function queue.head()
  local entry = call('ZRANGE', QUEUE, '0', '0')[1]
  if entry then
    local beat = tonumber(call('ZSCORE', BEATS, entry)) or 0
    local left, listens = math.floor(beat / 2) - server.now(), beat % 2 == 1
    return entry, left >= 0 and math.min(listens and sub(entry, 18, 21) + 0 or 1000, math.max(left, 100)), listens
  end
end

-- Wakes a waiter, with an offer if there is a `fence`. It gives false only if nobody listens.
function queue.tell(entry, fence, ms)
  local token = sub(entry, 27, 58)
  local message = fence and format('%s %s %d', token, fence, ms) or token
  -- It fails where the ACL forbids channels.
  return redis.pcall('PUBLISH', ARGV[3] .. sub(entry, 1, 16), message) ~= 0
end

return queue
