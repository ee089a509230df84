-- Undoable writes to strings. See script/atomic.lua.

local call = redis.call

-- For a write that may replace a key of any type, and its expiry.
local function keep(log, key)
  local old = redis.pcall('GET', key)
  if type(old) == 'table' then
    log.keep(key)
  elseif old then
    log.keep_expiry(key)
    log[#log + 1] = { 'SET', key, old }
  else
    log[#log + 1] = { 'DEL', key }
  end
end

return function(log, name, key, ...)
  if name == 'INCR' or name == 'DECR' or name == 'INCRBY' or name == 'DECRBY' or name == 'INCRBYFLOAT'
    or name == 'PFADD' then
    local old = call('GET', key)
    local reply = call(name, key, ...)
    log[#log + 1] = old and { 'SET', key, old, 'KEEPTTL' } or { 'DEL', key }
    return reply
  elseif name == 'SET' or name == 'SETEX' or name == 'PSETEX' or name == 'GETSET' or name == 'GETDEL'
    or name == 'GETEX' or name == 'SETNX' then
    keep(log, key)
  elseif name == 'MSET' or name == 'MSETNX' then
    local words = { key, ... }
    for i = 1, #words, 2 do
      keep(log, words[i])
    end
  elseif name == 'APPEND' or name == 'SETRANGE' or name == 'SETBIT' then
    local length, existed = call('STRLEN', key), call('EXISTS', key) == 1
    local offset, part = ...
    local first = name ~= 'APPEND' and math.floor((tonumber(offset) or 0) / (name == 'SETBIT' and 8 or 1))
    local old = first and first >= 0 and first < length
      and call('GETRANGE', key, string.format('%d', first), string.format('%d', first + #tostring(part)))
    local reply = call(name, key, ...)
    log[#log + 1] = not existed and { 'DEL', key } or function()
      if old then
        call('SETRANGE', key, string.format('%d', first), old)
      end
      -- No command shortens a string in place.
      if call('STRLEN', key) > length then
        call('SET', key, length > 0 and call('GETRANGE', key, '0', string.format('%d', length - 1)) or '', 'KEEPTTL')
      end
    end
    return reply
  else
    return nil
  end
  return call(name, key, ...)
end
