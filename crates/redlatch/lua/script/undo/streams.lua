-- Undoable appends to streams. Trimming waits for the commit. See script/atomic.lua.

local call, upper = redis.call, string.upper

-- Logs putting the stream's counters back, once its new entries have been deleted.
local function keep_counters(log, key)
  if call('EXISTS', key) == 0 then
    log[#log + 1] = { 'DEL', key }
    return
  end
  local words = call('XINFO', 'STREAM', key)
  log[#log + 1] = function()
    local about = {}
    for i = 1, #words, 2 do
      about[words[i]] = words[i + 1]
    end
    local deleted = about['max-deleted-entry-id']
    if deleted then
      -- The last id cannot go below the greatest deleted one, and that cannot be set back to 0-0.
      call('XSETID', key, '18446744073709551615-0', 'ENTRIESADDED', string.format('%d', about['entries-added']),
        'MAXDELETEDID', deleted == '0-0' and '0-1' or deleted)
    end
    local last = about['last-generated-id']
    call('XSETID', key, deleted and last == '0-0' and '0-1' or last)
  end
end

-- Moves the trimming options of an XADD out of `words`, and checks them with a trim of nothing.
local function take_trim(key, words)
  local at = upper(words[1] or '') == 'NOMKSTREAM' and 2 or 1
  local how = upper(words[at] or '')
  if how ~= 'MAXLEN' and how ~= 'MINID' then
    return nil
  end
  local trim = { table.remove(words, at), (words[at] == '~' or words[at] == '=') and table.remove(words, at) or '=' }
  trim[3] = table.remove(words, at)
  if upper(words[at] or '') == 'LIMIT' then
    trim[4] = table.remove(words, at)
    trim[5] = table.remove(words, at)
  end
  if how == 'MINID' then
    call('XRANGE', key, trim[3], '+', 'COUNT', '1')
  end
  if not string.find(tostring(trim[3]), how == 'MINID' and '^%d[%d-]*$' or '^[1-9]%d*$') and trim[3] .. '' ~= '0'
    or how == 'MAXLEN' and tonumber(trim[3]) > 2 ^ 53 then
    error('ERR the threshold of ' .. how .. ' is not valid', 0)
  end
  call('XTRIM', key, 'MINID', trim[2], '0', unpack(trim, 4))
  trim.by_length = how == 'MAXLEN'
  return trim
end

return function(log, name, key, ...)
  if name ~= 'XADD' then
    return nil
  end
  local words = { ... }
  local trim = take_trim(key, words)
  -- Any other option might trim at once.
  if not string.find(words[upper(words[1] or '') == 'NOMKSTREAM' and 2 or 1] or '', '^[%d*]') then
    error('ERR an all-or-nothing script may put only NOMKSTREAM, then MAXLEN or MINID, before the id of an XADD', 0)
  end
  keep_counters(log, key)
  local id = call(name, key, unpack(words))
  if not id then
    return id
  end
  log[#log + 1] = { 'XDEL', key, id }
  key = key .. ''
  local trims = log.trims and log.trims[key]
  -- An earlier trim would have left this entry alone.
  for _, earlier in ipairs(trims or {}) do
    earlier[3] = earlier.by_length and string.format('%d', earlier[3] + 1) or earlier[3]
  end
  if trim then
    trims = trims or {}
    trims[#trims + 1], trims.exact = trim, trims.exact or trim[2] == '='
    log.trims, log.waiting = log.trims or {}, true
    log.trims[key] = trims
  end
  return id
end
