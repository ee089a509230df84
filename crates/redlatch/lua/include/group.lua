-- The holders of a lock that has had more than one at a time.
--
-- KEYS[2]  a marker that expires with the last of them. It reads like a holder's text with a token of
--          zeros, the permits in use, the length of ARGV[3] as its PID, the first holder's fence as
--          its LABEL, and the greatest fence.
-- KEYS[3]  a sorted set: token -> expiry in ms
-- KEYS[4]  a hash: token -> the holder's text
--
-- The side keys count only under a marker, and are emptied whenever one is made. So deleting the
-- lock's key ends every lease.

local server, holder = require('server'), require('holder')
local call, format = redis.call, string.format
local KEY, HOLDERS, DETAILS = KEYS[2], KEYS[3], KEYS[4]
-- The most expired holders that one call clears away.
local SWEEP = 128

local group = { first_fence = 0, top_fence = 0 }
-- Holders read or written so far (false if absent), and the tokens still to be written.
local known, unsaved = {}, {}
-- Expired holders remain.
local unswept = false

-- Reads these holders in one command, to spare `find` one each.
function group.fetch(tokens)
  local texts = #tokens > 0 and call('HMGET', DETAILS, unpack(tokens))
  for i = 1, #tokens do
    if known[tokens[i]] == nil then
      known[tokens[i]] = texts[i] and holder.parse(texts[i]) or false
    end
  end
end

function group.expiry(h)
  return h.expires or tonumber(call('ZSCORE', HOLDERS, h.token)) or 0
end

function group.find(token)
  if known[token] == nil then
    group.fetch({ token })
  end
  local h = known[token]
  return h and not (unswept and group.expiry(h) < server.now()) and h
end

-- `h` is false for a holder that leaves.
function group.store(token, h)
  known[token], unsaved[#unsaved + 1] = h, token
end

-- Makes room for a new holder. Returns the permits of an expired one that it replaces.
function group.admit(token, fence)
  if fence > group.top_fence then
    group.top_fence = fence
  end
  return known[token] and known[token].permits or 0
end

-- Begins a group with the holder that had the lock alone.
function group.start(first)
  call('UNLINK', HOLDERS, DETAILS)
  group.first_fence = holder.fence(first.text)
  group.top_fence, known, unsaved, unswept = group.first_fence, {}, {}, false
  group.store(first.token, first)
  return group
end

-- A client that splits the lock's key into another prefix and name has its side keys elsewhere.
function group.is_ours(marker)
  local length, first, top = string.match(marker, '^[^/]*/[^:]*:(%d+)::(%d+):(%d+)$')
  return tonumber(length) == #ARGV[3] and first + 0 <= top + 0
end

function group.load(lock)
  if lock.used == 0 or call('EXISTS', HOLDERS, DETAILS) < 2 then
    return lock.clear()
  end
  local first, top = string.match(lock.value, '::(%d+):(%d+)$')
  lock.group, group.first_fence, group.top_fence = group, tonumber(first), tonumber(top)
  local before = format('(%d', server.now())
  local expired = call('ZRANGEBYSCORE', HOLDERS, '-inf', before, 'LIMIT', '0', format('%d', SWEEP))
  unswept = #expired == SWEEP
  group.fetch(expired)
  for _, token in ipairs(expired) do
    if lock.group and known[token] then
      lock.remove(known[token])
    end
  end
end

local function marker(lock, mode)
  return format('rl1:%032d:%s%s0:%d/%d%s:%d::%d:%d',
    0, mode, lock.mark, lock.used, lock.limit, lock.resized, #ARGV[3], group.first_fence, group.top_fence)
end

-- Closes a free lock to newcomers for a second, with a marker that has no holders.
function group.reserve(lock)
  call('SET', KEY, marker(lock, 'r'), 'PX', '1000')
end

function group.save(lock)
  local scores, texts, gone, n, expires, score = {}, {}, {}, 0, nil, nil
  for i = 1, #unsaved do
    local token = unsaved[i]
    local h = known[token]
    if h then
      if h.expires ~= expires then
        expires, score = h.expires, format('%d', h.expires)
      end
      scores[n + 1], scores[n + 2], texts[n + 1], texts[n + 2] = score, token, token, h.text
      n = n + 2
    else
      gone[#gone + 1] = token
    end
  end
  for first = 1, n, 512 do
    local last = math.min(first + 511, n)
    call('ZADD', HOLDERS, unpack(scores, first, last))
    call('HSET', DETAILS, unpack(texts, first, last))
  end
  if #gone > 0 then
    call('ZREM', HOLDERS, unpack(gone))
    call('HDEL', DETAILS, unpack(gone))
  end
  local last = format('%d', call('ZRANGE', HOLDERS, '-1', '-1', 'WITHSCORES')[2] or server.now())
  lock.value = marker(lock, lock.mode)
  call('PEXPIREAT', HOLDERS, last)
  call('PEXPIREAT', DETAILS, last)
  call('SET', KEY, lock.value, 'PXAT', last)
end

-- After `save`: the ms until the first lease runs out.
function group.next_expiry()
  return math.max((call('ZRANGE', HOLDERS, '0', '0', 'WITHSCORES')[2] or 0) - server.now(), 0)
end

return group
