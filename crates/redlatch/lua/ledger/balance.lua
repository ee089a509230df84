-- Reads one account's balance.
--
-- KEYS, ARGV[1]  see apply.lua
-- ARGV[2]        the account
-- Reply          { the balance, or nil if there is no such account } or a refusal

return require('store').open() or { redis.call('HGET', KEYS[5], ARGV[2]) }
