-- Undoable writes to sorted sets. See script/atomic.lua.

local call = redis.call

return function(log, name, key, ...)
  local members, first, step, scored
  if name == 'ZADD' or name == 'ZINCRBY' then
    -- Scores and members alternate up to the end, whatever options come first.
    members, first, step = { ... }, 2, 2
    while type(members[first - 1]) == 'string' and string.find(members[first - 1], '^%a+$')
      and not string.find(string.lower(members[first - 1]), '^inf') do
      first = first + 1
    end
  elseif name == 'ZREM' then
    members, first, step = { ... }, 1, 1
  elseif name == 'ZREMRANGEBYLEX' then
    members, first, step = call('ZRANGEBYLEX', key, ...), 1, 1
  elseif name == 'ZREMRANGEBYSCORE' or name == 'ZREMRANGEBYRANK' then
    local low, high = ...
    scored = call(name == 'ZREMRANGEBYRANK' and 'ZRANGE' or 'ZRANGEBYSCORE', key, low, high, 'WITHSCORES')
  elseif name ~= 'ZPOPMIN' and name ~= 'ZPOPMAX' then
    return nil
  end
  if step ~= 2 then
    log.keep_expiry(key)
  end
  if members then
    for i = first, #members, step do
      local old = call('ZSCORE', key, members[i])
      log[#log + 1] = old and { 'ZADD', key, old, members[i] } or { 'ZREM', key, members[i] }
    end
    return call(name, key, ...)
  end
  local reply = call(name, key, ...)
  scored = scored or reply
  for i = 1, #scored, 2 do
    log[#log + 1] = { 'ZADD', key, scored[i + 1], scored[i] }
  end
  return reply
end
