-- Creates a sale or a ledger, unless it exists.
--
-- KEYS     see include/store.lua
-- ARGV[1]  "any"
-- ARGV[2]  the new life
-- ARGV[3]  the time in ms after which this request is void, so that a late copy of it cannot bring
--          back what has been deleted since
-- ARGV[4]  how long ids are remembered, in ms
-- ARGV[5]  how many of the words that follow make the log's first entry; the rest go in the head
-- Reply    'done', 'exists', 'again NOW' if the request is void, or 'remains' if other keys are
--          there without their head

local store = require('store')
local call, HEAD = redis.call, KEYS[1]

local refusal, now = store.open(), store.digits(store.now())
if not refusal then
  call('HSET', HEAD, 'touched', now)
  return store.life == ARGV[2] and 'done' or 'exists'
elseif refusal ~= 'missing' then
  return refusal
elseif call('EXISTS', unpack(KEYS)) > 0 then
  return 'remains'
elseif store.now() > tonumber(ARGV[3]) then
  return 'again ' .. now
end

local words = tonumber(ARGV[5])
if words > 0 then
  call('XADD', KEYS[2], '1-' .. now, unpack(ARGV, 6, 5 + words))
end
call('HSET', HEAD, 'format', '1', 'life', ARGV[2], 'last', words > 0 and '1' or '0', 'trimmed', '0',
  'keep', ARGV[4], 'turn', '0', 'turned', now, unpack(ARGV, 6 + words))
return 'done'
