-- The commands that would rebuild the keys in ARGV.

local commands = {}
for _, key in ipairs(ARGV) do
  local kind = redis.call('TYPE', key).ok
  if kind == 'string' then
    commands[#commands + 1] = { 'SET', key, redis.call('GET', key) }
  elseif kind == 'hash' then
    commands[#commands + 1] = { 'HSET', key, unpack(redis.call('HGETALL', key)) }
  elseif kind == 'zset' then
    local members = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
    for i = 1, #members, 2 do
      commands[#commands + 1] = { 'ZADD', key, members[i + 1], members[i] }
    end
  elseif kind ~= 'none' then
    error('a snapshot cannot hold a ' .. kind)
  end
  local expires = redis.call('PEXPIRETIME', key)
  if expires > 0 then
    commands[#commands + 1] = { 'PEXPIREAT', key, string.format('%d', expires) }
  end
end
return commands
