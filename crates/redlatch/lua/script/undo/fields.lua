-- From Redis 7.4 and Valkey 9 a hash's field can have an expiry, which writing to it removes. On
-- those servers this is a function that logs putting it back, and on others false.

return ((redis.REDIS_VERSION_NUM or 0) >= 0x70400 or (redis.VALKEY_VERSION_NUM or 0) >= 0x90000)
  and function(log, key, field)
    local at = redis.call('HPEXPIRETIME', key, 'FIELDS', '1', field)[1]
    if at > 0 then
      log[#log + 1] = { 'HPEXPIREAT', key, string.format('%d', at), 'FIELDS', '1', field }
    end
  end
