-- Reads one account's overdraft.
--
-- KEYS, ARGV[1]  see apply.lua
-- ARGV[2]        the account
-- Reply          { the overdraft, which is 0 if there is no such account } or a refusal

return require('store').open() or { redis.call('HGET', KEYS[6], ARGV[2]) or '0' }
