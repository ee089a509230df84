-- Drops a sale's oldest events. See include/trim.lua.

return require('trim')(function() end)
