-- Whether a token holds a lock. It only reads.

return function(lock_key, holders_key, token)
  local value = redis.pcall('GET', lock_key)
  local first = type(value) == 'string' and string.match(value, '^rl1:(%x+):')
  if not first or string.find(first, '[^0]') then
    return first == token
  end
  local expires, time = redis.call('ZSCORE', holders_key, token), redis.call('TIME')
  return expires and tonumber(expires) >= time[1] * 1000 + math.floor(time[2] / 1000)
end
