-- Undoable writes to sets. See script/atomic.lua.

local call = redis.call

return function(log, name, key, ...)
  local reply
  if name == 'SADD' or name == 'SREM' then
    local adds = name == 'SADD'
    if not adds then
      log.keep_expiry(key)
    end
    -- For one member, the reply says enough.
    local had = select('#', ...) > 1 and call('SMISMEMBER', key, ...)
    reply = call(name, key, ...)
    if had then
      for i, member in ipairs({ ... }) do
        if (had[i] == 0) == adds then
          log[#log + 1] = { adds and 'SREM' or 'SADD', key, member }
        end
      end
    elseif reply == 1 then
      log[#log + 1] = { adds and 'SREM' or 'SADD', key, (...) }
    end
  elseif name == 'SPOP' then
    log.keep_expiry(key)
    reply = call(name, key, ...)
    for _, member in ipairs(type(reply) == 'table' and reply or { reply or nil }) do
      log[#log + 1] = { 'SADD', key, member }
    end
  elseif name == 'SMOVE' then
    local target, member = ...
    log.keep_expiry(key)
    local had = call('EXISTS', key) == 1 and call('SISMEMBER', target, member)
    reply = call(name, key, ...)
    if reply == 1 then
      log[#log + 1] = had == 1 and { 'SADD', key, member } or { 'SMOVE', target, key, member }
    end
  end
  return reply
end
