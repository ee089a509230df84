-- Who holds one lock. It is read when required, changed in memory, and written by `save`.
--
-- KEYS[2]  the lock. With one holder it is that holder's text. Once a second joins, it is a marker,
--          and include/group keeps the holders.

local server, holder = require('server'), require('holder')
local call, format = redis.call, string.format
local KEY = KEYS[2]

local lock = {
  -- 'x', 'r' or 's'; false while the lock is free or `foreign`, which is another program's.
  mode = false, foreign = false,
  -- The permits in use or the number of readers, and a semaphore's limit with its '!' or ''.
  used = 0, limit = 0, resized = '',
  -- The only holder, or else include/group.
  sole = false, group = false,
  -- 'q' sends the holder's release through the queue.
  mark = '-',
  -- Whether more than the mark has to be written, and the key's value as last read or written.
  changed = false, value = false,
  -- Waiters remain that could be admitted.
  unfinished = false,
}
local stored_mark, had_group, fence, fence_digits

-- Ends every lease.
function lock.clear()
  lock.mode, lock.used, lock.sole, lock.group, lock.mark, lock.changed = false, 0, false, false, '-', true
end

-- When `h` expires, in ms.
function lock.expiry(h)
  -- PTTL and TIME may read the clock on either side of a millisecond.
  h.expires = h.expires or lock.group and lock.group.expiry(h) or server.now() + call('PTTL', KEY) + 1
  return h.expires
end

-- The live holder with this token, if any.
function lock.find(token)
  return lock.group and lock.group.find(token) or lock.sole and lock.sole.token == token and lock.sole
end

function lock.remove(h)
  lock.used, lock.changed = lock.used - h.permits, true
  if lock.used > 0 then
    lock.group.store(h.token, false)
  else
    lock.clear()
  end
end

-- Gives `h` a new expiry, and stores any change to its text.
function lock.update(h, expires)
  h.expires, lock.changed = expires, true
  if lock.group then
    lock.group.store(h.token, h)
  end
end

function lock.prolong(h, ttl)
  lock.update(h, math.max(lock.expiry(h), server.now() + ttl))
end

function lock.fits(h)
  if not lock.mode then
    return not lock.foreign
  end
  return h.mode == lock.mode and (h.mode == 'r' or (h.mode == 's' and lock.used + h.permits <= lock.limit))
end

-- Whether `h` asks for a semaphore that the holders' limit rules out.
function lock.disagrees(h, has_waited)
  return h.mode == 's' and lock.mode == 's'
    and (h.permits > lock.limit or (h.limit ~= lock.limit and not (has_waited and lock.resized == '!')))
end

-- Adds `h`, which must fit and whose text ends in `its_fence`.
function lock.add(h, its_fence, expires, has_waited)
  if not lock.mode then
    -- A resized limit passes from the last holder to the first waiter.
    if not (has_waited and h.mode == 's' and lock.resized == '!' and h.permits <= lock.limit) then
      lock.limit, lock.resized = h.limit, ''
    end
    lock.sole, lock.mode = h, h.mode
  else
    if lock.sole then
      lock.expiry(lock.sole)
      lock.group, lock.sole = require('group').start(lock.sole), false
    end
    lock.used = lock.used - lock.group.admit(h.token, its_fence)
  end
  lock.used = lock.used + h.permits
  lock.update(h, expires)
end

-- Adds `h`, whose text has no fence yet, for `ttl` ms, and returns the fence in digits. Grants of one
-- call share it: those that stand at its end hold the lock together.
function lock.grant(h, ttl, has_waited)
  if not fence then
    fence = server.fence()
    fence_digits = format('%d', fence)
  end
  h.text = h.text .. ':' .. fence_digits
  lock.add(h, fence, server.now() + ttl, has_waited)
  return fence_digits
end

-- Writes the changes, and those of the server's record.
function lock.save()
  server.save()
  if had_group and not lock.group then
    call('UNLINK', KEYS[3], KEYS[4])
  end
  if not lock.mode then
    if lock.unfinished then
      require('group').reserve(lock)
    elseif lock.changed then
      call('DEL', KEY)
    end
  elseif not lock.changed then
    if lock.mark ~= stored_mark then
      call('SETRANGE', KEY, '38', lock.mark)
    end
  elseif lock.sole then
    lock.value = holder.render(lock.sole, lock.mark, lock.limit, lock.resized)
    call('SET', KEY, lock.value, 'PXAT', format('%d', lock.expiry(lock.sole)))
  else
    lock.group.save(lock)
  end
end

local value = redis.pcall('GET', KEY)
if value then
  local head, mark, resized = holder.parse(type(value) == 'string' and value or '')
  local is_marker = head and not string.find(head.token, '[^0]')
  if not (head and holder.is_whole(head)) or (is_marker and not require('group').is_ours(value)) then
    lock.foreign = true
    return lock
  end
  lock.value, lock.mode, lock.used, lock.limit = value, head.mode, head.permits, head.limit
  lock.resized, lock.mark, stored_mark, had_group = resized, mark, mark, is_marker
  if is_marker then
    require('group').load(lock)
  else
    lock.sole = head
  end
end

return lock
