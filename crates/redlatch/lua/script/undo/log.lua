-- Gives the undo log of an all-or-nothing script its functions.
--
-- log[1 ...]    steps, each a command's words or a function; they are run last first
-- log.expiries  each key's first expiry, as a time in ms or -1. They are put back after the steps,
--               because a step may empty a key, and a time that has passed deletes one.
-- log.doomed    collections whose deletion waits for the commit
-- log.trims     per stream, the XTRIMs that wait for the commit
-- log.messages  the PUBLISHes that wait for the commit
-- log.waiting   whether there is anything in `doomed` or `trims`

local call, format, unpack = redis.call, string.format, unpack

-- Runs `command` on `key` with `words`, in pieces small enough to unpack.
local function spread(command, key, words)
  for first = 1, #words, 900 do
    call(command, key, unpack(words, first, math.min(#words, first + 899)))
  end
end

local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function text(problem)
  return type(problem) == 'table' and problem.err or tostring(problem)
end

return function(log)
  log.spread, log.now = spread, now

  -- Call it before anything that may change the key's expiry or empty it.
  function log.keep_expiry(key)
    local expiries = log.expiries or {}
    log.expiries, key = expiries, key .. ''
    if expiries[key] then
      return
    elseif redis.REDIS_VERSION_NUM then
      expiries[key] = call('PEXPIRETIME', key)
      return
    end
    -- Redis 6.2 tells only the time left, so that is read between two equal readings of the clock.
    local before, left
    repeat
      before, left = now(), call('PTTL', key)
    until left < 0 or before == now()
    expiries[key] = left < 0 and -1 or before + left
  end

  -- Call it before a write that replaces the whole key.
  function log.keep(key)
    local kind = call('TYPE', key).ok
    local command, words
    if kind == 'none' then
      log[#log + 1] = { 'DEL', key }
      return
    elseif kind == 'string' then
      command, words = 'SET', { call('GET', key) }
    elseif kind == 'hash' then
      command, words = 'HSET', call('HGETALL', key)
      local keep_field_expiry = require('undo/fields')
      for i = 1, keep_field_expiry and #words or 0, 2 do
        keep_field_expiry(log, key, words[i])
      end
    elseif kind == 'list' then
      command, words = 'RPUSH', call('LRANGE', key, '0', '-1')
    elseif kind == 'set' then
      command, words = 'SADD', call('SMEMBERS', key)
    elseif kind == 'zset' then
      command, words = 'ZADD', call('ZRANGE', key, '0', '-1', 'WITHSCORES')
      for i = 1, #words, 2 do
        words[i], words[i + 1] = words[i + 1], words[i]
      end
    else
      error('ERR replacing a ' .. kind .. ' cannot be undone, so an all-or-nothing script may not do it', 0)
    end
    log.keep_expiry(key)
    log[#log + 1] = function()
      call('DEL', key)
      spread(command, key, words)
    end
  end

  -- Makes the deletions that a command might notice, and refuses one that would notice a trim.
  function log.catch_up(name, ...)
    local doomed, trims = log.doomed or {}, log.trims or {}
    local words = { ... }
    if name == 'KEYS' or name == 'SCAN' or name == 'DBSIZE' or name == 'RANDOMKEY' or name == 'SORT_RO' then
      words = {}
      for key in pairs(doomed) do
        words[#words + 1] = key
      end
    end
    for _, word in ipairs(words) do
      local key = tostring(word)
      if doomed[key] then
        log.keep(key)
        call('DEL', key)
        doomed[key] = nil
      elseif trims[key] and trims[key].exact and name ~= 'XADD' and string.find(name, '^X') then
        error('ERR an all-or-nothing script trims a stream as it ends, so ' .. name .. ' cannot follow', 0)
      end
    end
  end

  local function finish()
    for key, trims in pairs(log.trims or {}) do
      for _, trim in ipairs(trims) do
        log.is_final = true
        call('XTRIM', key, unpack(trim))
      end
    end
    for key in pairs(log.doomed or {}) do
      log.is_final = true
      call('UNLINK', key)
    end
    for _, message in ipairs(log.messages or {}) do
      call(unpack(message))
      log.is_final = true
    end
  end

  -- It gives a message if it fails.
  function log.commit()
    local ok, problem = pcall(finish)
    return not ok and text(problem)
  end

  -- It gives a message if any write still stands.
  function log.undo()
    if log.is_final then
      return 'it failed while committing'
    end
    local first
    local function attempt(...)
      local ok, problem = pcall(...)
      first = first or not ok and text(problem)
    end
    for i = #log, 1, -1 do
      if type(log[i]) == 'function' then
        attempt(log[i])
      else
        attempt(call, unpack(log[i]))
      end
    end
    for key, at in pairs(log.expiries or {}) do
      if at >= 0 then
        attempt(call, 'PEXPIREAT', key, format('%d', at))
      else
        attempt(call, 'PERSIST', key)
      end
    end
    return first
  end
end
