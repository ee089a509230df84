-- Makes a script all-or-nothing. It returns the table that stands in for `redis`, and the log.
--
-- Each write first reads what it will overwrite, and logs the commands that put that back. What
-- cannot be taken back cheaply waits for the commit: messages, the trimming of streams, and the
-- deletion of a collection that the script does not touch again.
--
-- The whole chunk runs on every call, so it builds no tables of commands, and a file of undo/ runs
-- only when it is required. Those for the types each give a function(log, name, key, ...) that makes
-- a write and gives its reply, or nil for any other command.

return function()
  -- The client adds this key in a cluster; src/script/run.rs says why.
  if KEYS[1] and string.find(KEYS[#KEYS], 'redlatch:{%l+}:absent:$') then
    table.remove(KEYS)
  end
  -- Most scripts only add steps to the log, so it gets its functions when one is first needed.
  local log = setmetatable({ waiting = false, messages = false }, {
    __index = function(bare, name)
      require('undo/log')(setmetatable(bare, nil))
      return bare[name]
    end,
  })
  local call = redis.call

  local function run(name, ...)
    name = string.upper(name)
    if log.waiting then
      log.catch_up(name, ...)
    end
    if name == 'GET' or name == 'HGET' or name == 'EXISTS' or name == 'SISMEMBER' or name == 'HMGET' then
      return call(name, ...)
    end
    -- H, Z, X, S, L and R.
    local first = string.byte(name)
    local family = first == 72 and 'undo/hashes' or first == 90 and 'undo/sorted_sets' or first == 88 and 'undo/streams'
      or first == 83 and name ~= 'SET' and 'undo/sets' or (first == 76 or first == 82) and 'undo/lists'
    local reply
    if family then
      reply = require(family)(log, name, ...)
    end
    if reply == nil then
      reply = require('undo/strings')(log, name, ...)
    end
    if reply == nil then
      reply = require('undo/keys')(log, name, ...)
    end
    if reply == nil then
      return require('undo/reads')(name, ...)
    end
    return reply
  end

  local api = {
    call = run,
    pcall = function(...)
      local ok, reply = pcall(run, ...)
      if ok or type(reply) == 'table' then
        return reply
      end
      return { err = reply }
    end,
  }
  return setmetatable(api, {
    __index = function(_, name)
      if name == 'setresp' or name == 'set_repl' then
        error('ERR an all-or-nothing script cannot change its protocol or its replication', 0)
      end
      return redis[name]
    end,
  }), log
end
