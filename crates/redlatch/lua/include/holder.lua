-- The text that describes one holder. It is the value of a lock that has a single holder:
--
--   rl1:TOKEN:<mode><mark><edits>:<permits>/<limit>[!]:PID:HOST:LABEL:FENCE
--
-- mode   x exclusive, r shared, s semaphore
-- mark   q if someone may be waiting, else -
-- edits  how often its time or mode was changed by hand; a late edit finds this changed
-- !      the limit was resized, so it overrides that of waiters already in the queue

local format, match = string.format, string.match
local holder = {}

-- Nothing if `text` is not ours. Otherwise the holder, then its mark and its '!' or ''.
function holder.parse(text)
  local token, mode, mark, edits, permits, limit, resized =
    match(text, '^rl1:(%x+):([xrs])([-q])(%d+):(%d+)/(%d+)(!?):')
  if token then
    local h = { text = text, token = token, mode = mode, edits = edits + 0, permits = permits + 0, limit = limit + 0 }
    return h, mark, resized
  end
end

-- Whether the rest of `h`'s text is in order too, with every number in its range.
function holder.is_whole(h)
  local pid, fence = match(h.text, '^[^/]*/[^:]*:(%d+):[^:]*:.*:(%d+)$')
  return pid and #h.token == 32 and math.max(pid, h.edits, h.permits, h.limit) < 2 ^ 32 and fence + 0 < 2 ^ 53
end

-- The text of `h` with its present mode and edits, and these other fields.
function holder.render(h, mark, limit, resized)
  return format('rl1:%s:%s%s%d:%d/%d%s', h.token, h.mode, mark, h.edits, h.permits, limit, resized)
    .. match(h.text, '^[^/]*/[^:]*(.*)')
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
