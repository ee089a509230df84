-- Undoable writes to lists. See script/atomic.lua.

local call, format = redis.call, string.format

-- Logs pushing back `items`, which are in the order in which they left that end.
local function push_back(log, key, at_head, items)
  local words = {}
  for i = #items, 1, -1 do
    words[#words + 1] = items[i]
  end
  log[#log + 1] = function()
    log.spread(at_head and 'LPUSH' or 'RPUSH', key, words)
  end
end

-- Takes `count` items off one end, outermost first.
local function pop(key, at_head, count)
  return count > 0 and call(at_head and 'LPOP' or 'RPOP', key, format('%d', count)) or {}
end

return function(log, name, key, ...)
  local reply
  if name == 'LPUSH' or name == 'RPUSH' or name == 'LPUSHX' or name == 'RPUSHX' then
    reply = call(name, key, ...)
    if reply > 0 then
      log[#log + 1] = { string.find(name, '^L') and 'LPOP' or 'RPOP', key, select('#', ...) }
    end
  elseif name == 'LPOP' or name == 'RPOP' then
    log.keep_expiry(key)
    reply = call(name, key, ...)
    push_back(log, key, name == 'LPOP', type(reply) == 'table' and reply or { reply or nil })
  elseif name == 'LMOVE' or name == 'RPOPLPUSH' then
    local target, from, to = ...
    log.keep_expiry(key)
    reply = call(name, key, ...)
    if reply then
      log[#log + 1] = { 'LMOVE', target, key, to or 'LEFT', from or 'RIGHT' }
    end
  elseif name == 'LSET' then
    local old = call('LINDEX', key, (...))
    reply = call(name, key, ...)
    log[#log + 1] = { 'LSET', key, (...), old }
  elseif name == 'LTRIM' then
    local length, start, stop = call('LLEN', key), tonumber((...)) or 0, tonumber((select(2, ...))) or -1
    start, stop = start < 0 and math.max(length + start, 0) or start, stop < 0 and length + stop or stop
    if start > stop or start >= length then
      start, stop = length, length
    end
    local head = start > 0 and call('LRANGE', key, '0', format('%d', start - 1)) or {}
    local tail = stop + 1 < length and call('LRANGE', key, format('%d', stop + 1), '-1') or {}
    log.keep_expiry(key)
    reply = call(name, key, ...)
    push_back(log, key, true, head)
    log[#log + 1] = function()
      log.spread('RPUSH', key, tail)
    end
  elseif name == 'LREM' then
    -- Undoing it rewrites only the stretch that the command itself had to search.
    local count, value = ...
    count = tonumber(count) or 0
    local at_head, length = count >= 0, call('LLEN', key)
    local places = call('LPOS', key, value, 'RANK', at_head and '1' or '-1', 'COUNT', format('%d', math.abs(count)))
    log.keep_expiry(key)
    reply = call(name, key, ...)
    log[#log + 1] = places[1] and function()
      local removed, depth, words = {}, 0, {}
      for _, place in ipairs(places) do
        depth = at_head and place + 1 or length - place
        removed[depth] = true
      end
      local rest = pop(key, at_head, depth - #places)
      for i = depth, 1, -1 do
        words[#words + 1] = removed[i] and value or table.remove(rest)
      end
      log.spread(at_head and 'LPUSH' or 'RPUSH', key, words)
    end
  elseif name == 'LINSERT' then
    local side, pivot = ...
    local place = call('LPOS', key, pivot)
    reply = call(name, key, ...)
    if place then
      log.keep_expiry(key)
      log[#log + 1] = function()
        local head, words = pop(key, true, place + (string.upper(side) == 'AFTER' and 2 or 1)), {}
        for i = #head - 1, 1, -1 do
          words[#words + 1] = head[i]
        end
        log.spread('LPUSH', key, words)
      end
    end
  end
  return reply
end
