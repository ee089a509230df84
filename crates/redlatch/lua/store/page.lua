-- Reads entries of a log.
--
-- KEYS, ARGV[1]  see include/store.lua
-- ARGV[2, 3]     the number of the first entry, and the most to give
-- Reply          { life, last, trimmed, entries } or a refusal

local store = require('store')

return store.open()
  or { store.life, store.last, store.trimmed, redis.call('XRANGE', KEYS[2], ARGV[2], '+', 'COUNT', ARGV[3]) }
