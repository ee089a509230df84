-- Deletes the server's record of a prefix that will never be used again.
--
-- KEYS[1]  the record
-- Reply    1 if it existed, else 0

return redis.call('DEL', KEYS[1])
