-- Hands a lock to the waiters at the head of its queue, for as long as they fit.
--
-- ARGV[3]  what channel names start with
--
-- A waiter gets an offer: a grant for a second at most, which it then prolongs. So the lock is never
-- free in between, and a frozen waiter costs little.

local server, holder, lock = require('server'), require('holder'), require('lock')
local call, sub = redis.call, string.sub
local QUEUE, BEATS = KEYS[5], KEYS[6]
-- The most waiters that one call admits or passes over.
local BUDGET = 256

-- How many clients got the message; not a number where the ACL forbids channels.
local function tell(entry, message)
  return redis.pcall('PUBLISH', ARGV[3] .. sub(entry, 1, 16), message)
end

-- An offer ends when its entry would lapse, so a frozen process with many waiters delays others once.
local function offer(entry, h, beat, is_calling)
  local listens, left = beat % 2 == 1, math.floor(beat / 2) - server.now()
  local ms = math.min(listens and tonumber(sub(entry, 18, 21)) or 1000, math.max(left, 100))
  local fence = lock.grant(h, ms, true)
  if not is_calling and tell(entry, string.format('%s %s %d', h.token, fence, ms)) == 0 and listens then
    lock.remove(h)
  end
end

-- The entries in the set `calling` belong to this call, and learn of their offers from its reply.
return function(calling)
  for _ = 1, BUDGET do
    local is_full = lock.foreign or lock.mode == 'x' or (lock.mode == 's' and lock.used >= lock.limit)
    local entry = not is_full and call('ZRANGE', QUEUE, '0', '0')[1]
    if not entry then
      return
    end
    local h, beat = holder.parse(sub(entry, 23)), tonumber(call('ZSCORE', BEATS, entry)) or 0
    local is_live = h and beat >= server.now() * 2 and not lock.find(h.token)
    if is_live and lock.disagrees(h, true) then
      tell(entry, h.token)
    elseif is_live and lock.fits(h) and not server.recovering() then
      offer(entry, h, beat, calling and calling[entry])
    elseif is_live then
      lock.mark = 'q'
      return
    end
    call('ZREM', QUEUE, entry)
    call('ZREM', BEATS, entry)
    lock.mark = 'q'
  end
  lock.unfinished = true
end
