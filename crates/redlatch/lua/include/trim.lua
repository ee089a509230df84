-- One bounded step of dropping a log's oldest entries. It never passes a consumer group.
--
-- ARGV[2]  the number of the last entry to drop
-- Reply    'done NUMBER', or 'again NUMBER' if there is more to do: the last entry now dropped

local store = require('store')
local call, LOG, STEP = redis.call, KEYS[2], 200

-- The last entry that a group has acknowledged along with all before it.
local function acknowledged(group)
  local about = {}
  for i = 1, #group, 2 do
    about[group[i]] = group[i + 1]
  end
  if about.pending > 0 then
    return store.number(call('XPENDING', LOG, about.name)[2]) - 1
  end
  return store.number(about['last-delivered-id'])
end

-- `fold` is given the last number to go, and may return a hash's key and words to set in it.
return function(fold)
  local refusal = store.open()
  if refusal then
    return refusal
  end
  local goal = math.min(tonumber(ARGV[2]), store.last)
  if goal > store.trimmed then
    for _, group in ipairs(call('XINFO', 'GROUPS', LOG)) do
      goal = math.min(goal, acknowledged(group))
    end
  end
  local through = math.max(store.trimmed, math.min(goal, store.trimmed + STEP))
  if through > store.trimmed then
    local key, words = fold(through)
    -- A first write that adds nothing lets the script run at maxmemory; the second tries the ACL.
    call('XTRIM', LOG, 'MINID', '0')
    call('HSET', KEYS[1], 'touched', store.digits(store.now()))
    call('XTRIM', LOG, 'MINID', store.digits(through + 1))
    store.write('HSET', key, words or {})
    call('HSET', KEYS[1], 'trimmed', store.digits(through))
  end
  return (through < goal and 'again ' or 'done ') .. store.digits(through)
end
