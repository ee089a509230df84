-- Runs a user's script, and reports its end as a value, never as an error reply. So an error has the
-- same form on every server, and none can pass for a sign that the script did not run.
--
-- The script is the start of this chunk, so its lines keep their numbers; `lines` is how many it
-- has. `transaction`, `tracer` and `guard` are the other files of this folder, or nil.
--
-- Reply  the value, unless it is a table or is traced; { 'done', steps, value }, { 'lost', steps }, or
--        { 'failed', steps, message, line or 0, why its writes stand (if they should not) }

return function(script, lines, transaction, tracer, guard)
  if guard and not guard() then
    return { 'lost', 0 }
  end
  local api, log, steps = redis, nil, 0
  if transaction then
    api, log = transaction()
  end
  if tracer then
    api, steps = tracer(api)
  end

  local line = 0
  local ok, value = xpcall(function()
    return script(api, api)
  end, function(problem)
    -- There is no debug library, but `error` tells where each caller is.
    for level = 2, 30 do
      local _, place = pcall(error, '', level)
      local at = tonumber(string.match(tostring(place), 'user_script:(%d+):'))
      if at and at <= lines then
        line = at
        break
      end
    end
    return problem
  end)

  local is_error = type(value) == 'table' and type(value.err) == 'string'
  if ok and not is_error then
    local problem = log and (log.waiting or log.messages) and log.commit()
    if problem then
      return { 'failed', steps, problem, 0, log.undo() }
    elseif tracer or type(value) == 'table' then
      return { 'done', steps, value }
    end
    return value
  end
  local message = is_error and value.err or tostring(value)
  -- These stop the first write, and the client should try again, perhaps on another node.
  local unwritable = line > 0 and (string.match(message, "READONLY You can't write against a read only.*")
    or string.match(message, 'NOREPLICAS Not enough good replicas to write.*'))
  if unwritable then
    return { err = unwritable }
  end
  return { 'failed', steps, message, line, log and log.undo() }
end
