-- Sets how long a sale or a ledger remembers ids.
--
-- KEYS, ARGV[1]  see include/store.lua
-- ARGV[2]        the time in ms
-- Reply          'done' or a refusal

local store = require('store')

local refusal = store.open()
if not refusal then
  redis.call('HSET', KEYS[1], 'keep', ARGV[2])
end
return refusal or 'done'
