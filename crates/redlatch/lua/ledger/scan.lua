-- Reads some balances, together with the place in the journal at which they stand.
--
-- KEYS, ARGV[1]  see apply.lua
-- ARGV[2]        "current", or "trimmed" for the balances as of the last trimmed entry
-- ARGV[3]        HSCAN's cursor
-- Reply          { life, last, trimmed, { cursor, { account, balance, ... } } } or a refusal

local store = require('store')

local key = KEYS[ARGV[2] == 'current' and 5 or 7]
return store.open() or { store.life, store.last, store.trimmed, redis.call('HSCAN', key, ARGV[3], 'COUNT', '1000') }
