-- The waiters of one lock.
--
-- KEYS[5]  a sorted set: entry -> ticket. The lowest ticket is served first.
-- KEYS[6]  a sorted set: entry -> twice the time in ms at which it lapses, plus 1 if the waiter
--          listens on its channel
--
-- An entry is "CLIENT:OFFER:TEXT": 16 digits that end its client's channel, 4 digits of ms for which
-- to keep the lock for it, and its holder's text without the fence.

local server = require('server')
local call, format = redis.call, string.format
local QUEUE, BEATS = KEYS[5], KEYS[6]
local LAPSE = 3000

local queue = {}
local last_ticket

function queue.drop(entry)
  call('ZREM', QUEUE, entry)
  call('ZREM', BEATS, entry)
end

-- The last ticket, or 0 if nobody waits. It is read once.
function queue.tail()
  last_ticket = last_ticket or tonumber(call('ZRANGE', QUEUE, '-1', '-1', 'WITHSCORES')[2]) or 0
  return last_ticket
end

-- Puts `entry` in the queue, or keeps it there, and returns its ticket. A waiter that has been in it
-- brings its first ticket; a newcomer brings 0.
function queue.join(entry, ticket, listens)
  local now, is_new = server.now(), ticket == 0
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
  local lapse = format('%d', LAPSE)
  call('PEXPIRE', QUEUE, lapse)
  call('PEXPIRE', BEATS, lapse)
end

return queue
