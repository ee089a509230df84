-- Hands a lock to the waiters at the head of its queue, for as long as they fit.
--
-- A waiter gets an offer: a grant for a second at most, which it then prolongs. So the lock is never
-- free in between, and a frozen waiter costs little.

local server, holder = require('server'), require('holder')
local lock, queue = require('lock'), require('queue')
-- The most waiters that one call admits or passes over.
local BUDGET = 256

-- The entries in the set `calling` belong to this call, and learn of their offers from its reply.
return function(calling)
  for _ = 1, BUDGET do
    if lock.foreign or lock.mode == 'x' or (lock.mode == 's' and lock.used >= lock.limit) then
      return
    end
    local entry, ms, listens = queue.head()
    if not entry then
      return
    end
    local h = holder.parse(string.sub(entry, 23))
    local is_live = ms and h and not lock.find(h.token)
    if is_live and lock.disagrees(h, true) then
      queue.tell(entry)
    elseif is_live and lock.fits(h) and not server.recovering() then
      local fence = lock.grant(h, ms, true)
      if not (calling and calling[entry]) and not queue.tell(entry, fence, ms) and listens then
        lock.remove(h)
      end
    elseif is_live then
      lock.mark = 'q'
      return
    end
    queue.drop(entry)
    lock.mark = 'q'
  end
  lock.unfinished = true
end
