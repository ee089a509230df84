-- Records what a script asks of `redis`.
--
-- It returns the table that stands in for `redis`, and the steps: each { 'call', words, reply },
-- { 'fail', words, message } or { 'log', words, level }. Past the limit, one { 'more', {}, count }.

local LIMIT = 10000

local function copy(value)
  if type(value) ~= 'table' then
    return value
  end
  local twin = {}
  for key, item in pairs(value) do
    twin[key] = copy(item)
  end
  return twin
end

return function(inner)
  local steps = {}

  local function record(kind, result, ...)
    if #steps >= LIMIT then
      steps[LIMIT + 1] = { 'more', {}, (steps[LIMIT + 1] and steps[LIMIT + 1][3] or 0) + 1 }
      return
    end
    local words = {}
    for i = 1, select('#', ...) do
      local word = select(i, ...)
      words[i] = type(word) == 'number' and string.format('%.17g', word) or tostring(word)
    end
    steps[#steps + 1] = { kind, words, copy(result) }
  end

  local function try(...)
    local reply = inner.pcall(...)
    local problem = type(reply) == 'table' and reply.err
    record(problem and 'fail' or 'call', problem or reply, ...)
    return reply, problem
  end

  local api = setmetatable({}, { __index = inner })

  function api.pcall(...)
    return (try(...))
  end

  function api.call(...)
    local reply, problem = try(...)
    if problem then
      error(problem, 0)
    end
    return reply
  end

  function api.log(level, ...)
    inner.log(level, ...)
    record('log', level, ...)
  end

  return api, steps
end
