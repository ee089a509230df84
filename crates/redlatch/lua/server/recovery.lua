-- Whether the server is in a grace period. It brings the record up to date.
--
-- KEYS[1], ARGV[1], ARGV[2]  as in include/server.lua
-- ARGV[3]  the text of INFO, which the client has just read: some services forbid it in scripts
--
-- Returns nothing, or the ms left and their cause.

local server = require('server')

function server.info()
  return ARGV[3]
end

local left, cause = server.recovering()
server.allow_at_maxmemory()
server.save()
return left and { left, cause }
