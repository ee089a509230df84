-- Whether a lease holds. Its two keys end KEYS and its token ends ARGV; the script sees none of them.

local holds = require('holds')

return function()
  local holders = table.remove(KEYS)
  return holds(table.remove(KEYS), holders, table.remove(ARGV))
end
