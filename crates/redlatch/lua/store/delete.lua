-- Deletes a sale or a ledger. The server frees large keys in the background.
--
-- KEYS, ARGV  see include/store.lua
-- Reply       'done', 'missing' or a refusal

local store = require('store')

local refusal = store.open()
if refusal and refusal ~= 'missing' then
  return refusal
end
if redis.call('UNLINK', unpack(KEYS)) > 0 then
  return 'done'
end
if ARGV[1] ~= '0' then
  -- A retry must write, or the WAIT after it proves nothing.
  redis.call('HSET', KEYS[1], 'touched', '0')
  redis.call('UNLINK', KEYS[1])
end
return 'missing'
