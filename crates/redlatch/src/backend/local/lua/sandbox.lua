-- Builds the globals that a script sees, as Redis has them. A script can change none of them, so
-- nothing passes from one call to the next.
--
-- Returns the globals, and a function that runs a compiled script in them.

local redis, cjson, engine = ...
local frozen, visible = {}, {}

local function refuse()
  error('Attempt to modify a readonly table', 2)
end

local function freeze(contents)
  local view = setmetatable({}, { __index = contents, __newindex = refuse, __metatable = false })
  frozen[view] = true
  return view
end

for name in string.gmatch([[assert error gcinfo getmetatable ipairs next pairs rawequal rawget select
    setmetatable tonumber tostring type unpack _VERSION]], '%S+') do
  visible[name] = _G[name]
end

function visible.rawset(target, key, value)
  return frozen[target] and refuse() or rawset(target, key, value)
end

-- No script may catch the error that stops it.
local function caught(ok, ...)
  if ok then
    return true, ...
  end
  return false, engine.catch((...))
end

function visible.pcall(...)
  return caught(pcall(...))
end

-- The error that stops a script reaches no handler: there, nothing could stop the handler itself.
function visible.xpcall(body, handler)
  return caught(xpcall(body, function(problem)
    local may_go_on, text = pcall(engine.catch, problem)
    if may_go_on then
      return handler(text)
    end
  end))
end

function redis.status_reply(text)
  return { ok = text }
end

function redis.error_reply(text)
  text = string.gsub(text, '^%-', '')
  return { err = string.find(text, ' ', 1, true) and text or 'ERR ' .. text }
end

function redis.replicate_commands()
  return true
end

redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING = 0, 1, 2, 3

visible.redis, visible.cjson = freeze(redis), freeze(cjson)
visible.math, visible.string, visible.table = freeze(math), freeze(string), freeze(table)
getmetatable('').__metatable = false
visible._G = freeze(visible)

setmetatable(visible, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
})

return visible._G, function(script, keys, args)
  visible.KEYS, visible.ARGV = keys, args
  return xpcall(script, engine.describe)
end
