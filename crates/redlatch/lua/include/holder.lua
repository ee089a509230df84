-- The text that describes one holder. It is the value of a lock that has a single holder:
--
--   rl1:TOKEN:<mode><mark><edits>:<permits>/<limit>[!]:PID:HOST:LABEL:FENCE
--
-- mode   x exclusive, r shared, s semaphore
-- mark   q if someone may be waiting, else -
-- edits  how often its time or mode was changed by hand; a late edit finds this changed
-- !      the limit was resized, so it overrides that of waiters already in the queue

local format, match, sub = string.format, string.match, string.sub
local holder = {}

-- The offset of the mark, for SETRANGE.
holder.MARK = 38

-- Nothing if `text` is not ours.
function holder.parse(text)
  local token, mode, mark, edits, permits, limit, resized, rest =
    match(text, '^rl1:(%x+):([xrs])([-q])(%d+):(%d+)/(%d+)(!?)():')
  return token and {
    text = text, token = token, mode = mode, mark = mark, resized = resized, rest = rest,
    edits = edits + 0, permits = permits + 0, limit = limit + 0,
  }
end

-- Brings `h.text` in line with the other fields.
function holder.render(h)
  local head = format('rl1:%s:%s%s%d:%d/%d%s', h.token, h.mode, h.mark, h.edits, h.permits, h.limit, h.resized)
  h.text, h.rest = head .. sub(h.text, h.rest), #head + 1
  return h.text
end

function holder.fence(text)
  return tonumber(match(text, '^.*:(%d+)$')) or 0
end

function holder.with_fence(text, fence)
  return match(text, '^(.*:)') .. format('%d', fence)
end

-- Gives `key` at least `ttl` ms. It always writes, so that a WAIT after it proves something.
function holder.prolong(key, ttl)
  redis.call('PEXPIRE', key, format('%d', math.max(redis.call('PTTL', key), tonumber(ttl))))
end

return holder
