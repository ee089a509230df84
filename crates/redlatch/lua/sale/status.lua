-- Reads a sale's counts and terms.
--
-- KEYS, ARGV  see apply.lua
-- Reply       { how many holds are due (0 or 1), { the counts and terms } } or a refusal

local store = require('store')

return store.open() or {
  #redis.call('ZRANGEBYSCORE', KEYS[7], '-inf', store.digits(store.now()), 'LIMIT', '0', '1'),
  redis.call('HMGET', KEYS[1], 'stock', 'available', 'reserved', 'confirmed', 'limit', 'hold', 'opens', 'closes'),
}
