-- Undoable appends to streams. See script/atomic.lua.

local call = redis.call

return function(log, name, key, ...)
  if name ~= 'XADD' then
    return nil
  end
  local words = (... ~= '*' or log.waiting) and { ... }
  local added = words and require('undo/trims')(log, key, words)
  local length = call('XLEN', key)
  local existed = length > 0 or call('EXISTS', key) == 1
  -- XINFO costs more than the append. From Redis 7, a stream with entries shows its last id anyway.
  local before = existed and (... ~= '*' or length == 0 or not redis.REDIS_VERSION_NUM) and call('XINFO', 'STREAM', key)
  local id
  if words then
    id = call(name, key, unpack(words))
  else
    id = call(name, key, ...)
  end
  if id then
    log[#log + 1] = not existed and { 'DEL', key } or function()
      require('undo/counters')(key, id, before)
    end
    if added then
      added()
    end
  end
  return id
end
