-- Describes one lock. It only reads.
--
-- KEYS   the lock's five keys
-- Reply  one answer: { its value or '' if it is free or not ours, its PTTL, live waiters, ms that the
--        first of them has waited, live holders under a marker, { up to 100 of them: text, ms left } }

local call, format = redis.call, string.format
local KEY, HOLDERS, DETAILS, QUEUE, BEATS = unpack(KEYS)
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local value = redis.pcall('GET', KEY)
if type(value) ~= 'string' or string.sub(value, 1, 4) ~= 'rl1:' then
  value = ''
end

local count, holders = 0, {}
if string.find(value, '^rl1:0+:') then
  count = call('ZCOUNT', HOLDERS, format('%d', now), '+inf')
  local live = call('ZRANGEBYSCORE', HOLDERS, format('%d', now), '+inf', 'WITHSCORES', 'LIMIT', '0', '100')
  for i = 1, #live, 2 do
    holders[#holders + 1] = { call('HGET', DETAILS, live[i]) or '', live[i + 1] - now }
  end
end

local waiters, waited = call('ZCOUNT', BEATS, format('%d', now * 2), '+inf'), 0
if waiters > 0 then
  local ticket = call('ZRANGE', QUEUE, '0', '0', 'WITHSCORES')[2]
  waited = ticket and math.max(now - math.floor(ticket / 1000), 0) or 0
end
return { { value, call('PTTL', KEY), waiters, waited, count, holders } }
