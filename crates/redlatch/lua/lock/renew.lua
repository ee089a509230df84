-- Prolongs each lock of a batch that its member holds alone. It never shortens or creates one.
--
-- KEYS   a lock per member
-- ARGV   per member: its holder's text up to the colon after the edits, and its TTL in ms
-- Reply  { 'held' }, then the number of each member that needs lock/keep and { 'unsure' }

local call, byte, match, sub = redis.call, string.byte, string.match, string.sub
local keys, args = KEYS, ARGV
local values = call('MGET', unpack(keys))
local reply = { { 'held' } }
local EDITS, ZERO = '^rl1:(%x+):(.).(%d+):', byte('0')

for i = 1, #keys do
  local value, head, ttl = values[i] or '', args[2 * i - 1], args[2 * i]
  if sub(value, 1, 41) == head and byte(head, 40) == ZERO then
    -- With no edits it never had a longer TTL than this one.
    call('PEXPIRE', keys[i], ttl)
  else
    local token, mode, edits = match(value, EDITS)
    local own_token, own_mode, own_edits = match(head, EDITS)
    -- Fewer edits than the client made mean that the server went back to an earlier state.
    if token == own_token and tonumber(edits) >= tonumber(own_edits) and (mode == 'x' or own_mode ~= 'x') then
      require('holder').prolong(keys[i], ttl)
    else
      reply[#reply + 1] = i
      reply[#reply + 1] = { 'unsure' }
    end
  end
end
return reply
