-- Tells whether each token of a batch holds its lock. It only reads.
--
-- KEYS   per member: its lock, and the lock's sorted set of holders
-- ARGV   per member, its token
-- Reply  { 'held' }, then the number of each member that does not hold and { 'gone' }

local holds = require('holds')
local reply = { { 'held' } }
for i, token in ipairs(ARGV) do
  if not holds(KEYS[2 * i - 1], KEYS[2 * i], token) then
    reply[#reply + 1] = i
    reply[#reply + 1] = { 'gone' }
  end
end
return reply
