-- Undoable writes to hashes. See script/atomic.lua.

local call = redis.call

return function(log, name, key, ...)
  local step
  if name == 'HSET' or name == 'HMSET' or name == 'HINCRBY' or name == 'HSETNX' or name == 'HINCRBYFLOAT' then
    step = 2
  elseif name == 'HDEL' then
    step = 1
    log.keep_expiry(key)
  else
    return nil
  end
  local words = { ... }
  for i = 1, #words, step do
    local field = words[i]
    local old = call('HGET', key, field)
    local keep_field_expiry = old and require('undo/fields')
    if keep_field_expiry then
      keep_field_expiry(log, key, field)
    end
    log[#log + 1] = old and { 'HSET', key, field, old } or { 'HDEL', key, field }
  end
  return call(name, key, ...)
end
