-- Takes the newest entry off a stream, and sets its counters back. `before` is its XINFO STREAM from
-- before the entry was added, or nil if they can be worked out.

local call, format = redis.call, string.format

local function fields(words)
  local about = {}
  for i = 1, #words, 2 do
    about[words[i]] = words[i + 1]
  end
  return about
end

-- Pads an id, so that ids compare as text.
local function rank(id)
  return (string.gsub(id, '%d+', function(digits)
    return string.rep('0', 20 - #digits) .. digits
  end))
end

return function(key, id, before)
  local about = fields(before or call('XINFO', 'STREAM', key))
  local last, added, deleted = about['last-generated-id'], about['entries-added'], about['max-deleted-entry-id']
  call('XDEL', key, id)
  if not before then
    local top = call('XREVRANGE', key, '+', '-', 'COUNT', '1')[1][1]
    last, added = rank(top) > rank(deleted) and top or deleted, added - 1
  end
  if deleted then
    -- The last id cannot go below the greatest deleted one, and that cannot be set back to 0-0.
    call('XSETID', key, id, 'ENTRIESADDED', format('%d', added), 'MAXDELETEDID', deleted == '0-0' and '0-1' or deleted)
  end
  call('XSETID', key, deleted and last == '0-0' and '0-1' or last)
end
