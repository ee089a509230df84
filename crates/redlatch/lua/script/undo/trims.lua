-- Takes the trimming out of an XADD's words, and leaves it for the commit. It returns the function to
-- call once the entry has been added.

local call, upper = redis.call, string.upper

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

return function(log, key, words)
  local trim = take_trim(key, words)
  -- Any other option might trim at once.
  if not string.find(words[upper(words[1] or '') == 'NOMKSTREAM' and 2 or 1] or '', '^[%d*]') then
    error('ERR an all-or-nothing script may put only NOMKSTREAM, then MAXLEN or MINID, before the id of an XADD', 0)
  end
  return function()
    local trims = log.trims and log.trims[key .. '']
    -- An earlier trim would have left this entry alone.
    for _, earlier in ipairs(trims or {}) do
      earlier[3] = earlier.by_length and string.format('%d', earlier[3] + 1) or earlier[3]
    end
    if trim then
      trims = trims or {}
      trims[#trims + 1], trims.exact = trim, trims.exact or trim[2] == '='
      log.trims, log.waiting = log.trims or {}, true
      log.trims[key .. ''] = trims
    end
  end
end
