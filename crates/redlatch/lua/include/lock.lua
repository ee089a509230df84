-- Who holds one lock. It is read when included, changed in memory, and written by `save`.
--
-- KEYS[2]  the lock. With one holder it is that holder's text. Once a second joins, it is a marker
--          that expires with the last of them: a holder's text with a token of zeros, the permits in
--          use, the length of the prefix that the side keys are under as its PID, the first
--          holder's fence as its LABEL, and the greatest fence.
-- KEYS[3]  under a marker, a sorted set: token -> expiry in ms
-- KEYS[4]  under a marker, a hash: token -> the holder's text
-- ARGV[3]  what channel names start with
--
-- The side keys count only under a marker, and are emptied whenever one is made. So deleting the
-- lock's key ends every lease.

local server, holder = require('server'), require('holder')
local call, format = redis.call, string.format
local KEY, HOLDERS, DETAILS = KEYS[2], KEYS[3], KEYS[4]
local NOBODY = '00000000000000000000000000000000'
-- The most expired holders that one call clears away.
local SWEEP = 128

-- `mode` is nil while the lock is free. `foreign` is set if another program has the key.
local lock = { used = 0, limit = 0, resized = '' }

local sole, grouped, had_group, first_fence, top_fence, unswept, changed, stored_mark
local mark = '-'
-- In a group: holders read or written so far (false if absent), and the tokens still to be written.
local known, unsaved = {}, {}

local function free()
  sole, grouped, changed, mark = nil, false, true, '-'
  lock.mode, lock.used = nil, 0
end

local function store(token, h)
  known[token], unsaved[#unsaved + 1], changed = h, token, true
end

local function flush()
  local scores, texts, gone, expires, score = {}, {}, {}, nil, nil
  local n = 0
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
  unsaved = {}
end

-- Reads these holders in one command, to spare `find` one each.
function lock.fetch(tokens)
  if grouped and #tokens > 0 then
    local texts = call('HMGET', DETAILS, unpack(tokens))
    for i = 1, #tokens do
      if known[tokens[i]] == nil then
        known[tokens[i]] = texts[i] and holder.parse(texts[i])
      end
    end
  end
end

-- When `h` expires, in ms.
function lock.expiry(h)
  if not h.expires then
    if grouped then
      h.expires = tonumber(call('ZSCORE', HOLDERS, h.token)) or 0
    else
      -- PTTL and TIME may read the clock on either side of a millisecond.
      h.expires = server.now() + call('PTTL', KEY) + 1
    end
  end
  return h.expires
end

-- The live holder with this token, if any.
function lock.find(token)
  if not grouped then
    return sole and sole.token == token and sole
  end
  if known[token] == nil then
    lock.fetch({ token })
  end
  local h = known[token]
  return h and not (unswept and lock.expiry(h) < server.now()) and h
end

function lock.remove(h)
  lock.used = lock.used - h.permits
  if lock.used > 0 then
    store(h.token, false)
  else
    free()
  end
end

-- Ends every lease.
lock.clear = free

-- Gives `h` a new expiry, and stores any change to its text.
function lock.update(h, expires)
  h.expires, changed = expires, true
  if grouped then
    store(h.token, h)
  end
end

function lock.prolong(h, ttl)
  lock.update(h, math.max(lock.expiry(h), server.now() + ttl))
end

-- Whether nobody at all could join the holders.
function lock.is_full()
  return lock.foreign or lock.mode == 'x' or (lock.mode == 's' and lock.used >= lock.limit)
end

function lock.fits(h)
  if not lock.mode then
    return not lock.foreign
  end
  return h.mode == lock.mode and (h.mode == 'r' or (h.mode == 's' and lock.used + h.permits <= lock.limit))
end

-- Whether `h` asks for a semaphore that the holders' limit rules out.
function lock.disagrees(h, queued)
  if h.mode ~= 's' or lock.mode ~= 's' then
    return false
  end
  return h.permits > lock.limit or (h.limit ~= lock.limit and not (queued and lock.resized == '!'))
end

function lock.fence()
  return sole and holder.fence(sole.text) or top_fence or 0
end

-- The fence of the holder with which the present run of holders began.
function lock.first_fence()
  return sole and lock.fence() or first_fence
end

-- Adds `h`, which must fit and whose text ends in `fence`.
function lock.add(h, fence, expires)
  if not lock.mode then
    -- A resized limit passes from the last holder to the first waiter.
    if not (h.mode == 's' and lock.resized == '!' and h.queued and h.permits <= lock.limit) then
      lock.limit, lock.resized = h.limit, h.resized
    end
    sole, lock.mode = h, h.mode
  elseif sole then
    local first = sole
    lock.expiry(first)
    call('UNLINK', HOLDERS, DETAILS)
    top_fence, sole, grouped, unswept, known, unsaved = lock.fence(), nil, true, false, {}, {}
    first_fence = top_fence
    store(first.token, first)
  elseif unswept and known[h.token] then
    lock.used = lock.used - known[h.token].permits
  end
  if grouped and fence > top_fence then
    top_fence = fence
  end
  lock.used = lock.used + h.permits
  lock.update(h, expires)
end

-- Adds `h`, whose text has no fence yet, for `ttl` ms.
function lock.grant(h, ttl)
  local fence = server.fence()
  h.text, h.fence = h.text .. format(':%d', fence), fence
  lock.add(h, fence, server.now() + ttl)
end

function lock.resize(limit)
  lock.limit, lock.resized, changed = limit, '!', true
end

-- Sends the holder's release through the queue.
function lock.mark()
  mark = 'q'
end

-- Whether the batched scripts, which see only the lock's key, can release the holder.
function lock.is_plain()
  return not grouped and mark == '-'
end

local function marker(mode, used)
  return format('rl1:%s:%s%s0:%d/%d%s:%d::%d:%d',
    NOBODY, mode, mark, used, lock.limit, lock.resized, #ARGV[3], first_fence or 0, top_fence or 0)
end

-- Writes the changes. With `reserve`, a free lock is closed to newcomers for that many ms.
function lock.save(reserve)
  if lock.foreign then
    return
  end
  if changed and not grouped and had_group then
    call('UNLINK', HOLDERS, DETAILS)
  end
  if not lock.mode then
    if reserve then
      call('SET', KEY, marker('r', 0), 'PX', reserve)
    elseif changed then
      call('DEL', KEY)
    end
  elseif not changed then
    if mark ~= stored_mark then
      call('SETRANGE', KEY, format('%d', holder.MARK), mark)
    end
  elseif sole then
    sole.mark, sole.limit, sole.resized = mark, lock.limit, lock.resized
    lock.value = holder.render(sole)
    call('SET', KEY, lock.value, 'PXAT', format('%d', lock.expiry(sole)))
  else
    flush()
    local last = format('%d', call('ZRANGE', HOLDERS, '-1', '-1', 'WITHSCORES')[2])
    lock.value = marker(lock.mode, lock.used)
    call('PEXPIREAT', HOLDERS, last)
    call('PEXPIREAT', DETAILS, last)
    call('SET', KEY, lock.value, 'PXAT', last)
  end
end

-- After `save`: the ms until the first lease runs out; negative if there is none that does.
function lock.next_expiry()
  if not grouped then
    return call('PTTL', KEY)
  end
  local first = call('ZRANGE', HOLDERS, '0', '0', 'WITHSCORES')[2]
  return math.max((first or 0) - server.now(), 0)
end

local function load_group(head)
  local first, top = string.match(head.text, ':(%d+):(%d+)$')
  first_fence, top_fence, grouped, had_group = tonumber(first), tonumber(top), true, true
  if call('EXISTS', HOLDERS, DETAILS) < 2 or head.permits == 0 then
    return free()
  end
  local expired = call('ZRANGEBYSCORE', HOLDERS, '-inf', format('(%d', server.now()), 'LIMIT', '0', format('%d', SWEEP))
  unswept = #expired == SWEEP
  lock.fetch(expired)
  for _, token in ipairs(expired) do
    if grouped and known[token] then
      lock.remove(known[token])
    end
  end
end

local value = redis.pcall('GET', KEY)
if value then
  local head = type(value) == 'string' and holder.parse(value)
  local is_marker = head and head.token == NOBODY
  -- A client that splits this key into another prefix and name has its side keys elsewhere.
  if not head or (is_marker and tonumber(string.match(value, '^:(%d+)', head.rest)) ~= #ARGV[3]) then
    lock.foreign = true
  else
    lock.value, lock.mode, lock.used = value, head.mode, head.permits
    lock.limit, lock.resized, mark, stored_mark = head.limit, head.resized, head.mark, head.mark
    if is_marker then
      load_group(head)
    else
      sole = head
    end
  end
end

return lock
