-- Undoable writes to keys of any type, and messages. See script/atomic.lua.

local call = redis.call

return function(log, name, key, ...)
  local unit = (name == 'EXPIRE' or name == 'EXPIREAT') and 1000 or (name == 'PEXPIRE' or name == 'PEXPIREAT') and 1
  if unit then
    local left = (tonumber((...)) or math.huge) * unit - (string.find(name, 'AT$') and log.now() or 0)
    -- A time that has passed when the command runs deletes the key.
    if left < 100 then
      log.keep(key)
    end
    log.keep_expiry(key)
  elseif name == 'PERSIST' then
    log.keep_expiry(key)
  elseif name == 'DEL' or name == 'UNLINK' then
    local count, doomed = 0, log.doomed or {}
    for _, each in ipairs({ key or error('ERR wrong number of arguments for ' .. name, 0), ... }) do
      local kind = call('TYPE', each).ok
      if kind == 'string' then
        log.keep(each)
        count = count + call(name, each)
      elseif kind ~= 'none' and not doomed[each .. ''] then
        count, doomed[each .. ''], log.doomed, log.waiting = count + 1, true, doomed, true
      end
    end
    return count
  elseif name == 'PUBLISH' or name == 'SPUBLISH' then
    if select('#', ...) ~= 1 or not (type(key) == 'string' or tonumber(key))
      or not (type((...)) == 'string' or tonumber((...))) then
      error('ERR ' .. name .. ' takes a channel and a message', 0)
    elseif redis.acl_check_cmd and not redis.acl_check_cmd(name, key, ...) then
      error('NOPERM the user may not publish on this channel', 0)
    end
    log.messages = log.messages or {}
    table.insert(log.messages, { name, key, ... })
    return 0
  elseif name == 'RENAME' or name == 'RENAMENX' then
    local target = ...
    if log.trims and log.trims[key] then
      error('ERR an all-or-nothing script trims a stream as it ends, so it cannot rename it', 0)
    elseif key ~= target and (name == 'RENAME' or call('EXISTS', target) == 0) then
      log.keep_expiry(key)
      log.keep_expiry(target)
      log.keep(target)
      local reply = call(name, key, ...)
      log[#log + 1] = { 'RENAME', target, key }
      return reply
    end
  elseif string.find(name, '^[SZ]%u+STORE$') then
    log.keep(key)
  else
    return nil
  end
  return call(name, key, ...)
end
