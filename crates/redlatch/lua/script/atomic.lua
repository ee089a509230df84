-- Makes a script all-or-nothing. It returns the table that stands in for `redis`; `commit`, which
-- gives a message if it fails; and `undo`, which gives one if any write still stands.
--
-- Each write first reads what it will overwrite, and logs the commands that put that back. What
-- cannot be taken back cheaply waits for the commit: messages, the trimming of streams, and the
-- deletion of a collection that the script does not touch again.
--
-- The whole chunk runs on every call, so it builds no tables of commands. Each file of include/undo
-- is a function(log, name, key, ...) that makes a write and gives its reply, or nil for any other.

local new_log, reads = require('undo/log'), require('undo/reads')
local keys, strings, hashes, lists = require('undo/keys'), require('undo/strings'), require('undo/hashes'),
  require('undo/lists')
local sets, sorted_sets, streams = require('undo/sets'), require('undo/sorted_sets'), require('undo/streams')

return function()
  -- The client adds this key in a cluster; src/script/run.rs says why.
  if KEYS[1] and string.find(KEYS[#KEYS], 'redlatch:{%l+}:absent:$') then
    table.remove(KEYS)
  end
  local log, call, upper, byte = new_log(), redis.call, string.upper, string.byte

  local function run(name, ...)
    name = upper(name)
    if log.waiting then
      log.catch_up(name, ...)
    end
    if name == 'GET' or name == 'HGET' or name == 'EXISTS' or name == 'SISMEMBER' or name == 'HMGET' then
      return call(name, ...)
    end
    -- H, Z, X, S, L and R.
    local first = byte(name)
    local family = first == 72 and hashes or first == 90 and sorted_sets or first == 88 and streams
      or first == 83 and sets or (first == 76 or first == 82) and lists
    local reply
    if family then
      reply = family(log, name, ...)
    end
    if reply == nil then
      reply = strings(log, name, ...)
    end
    if reply == nil then
      reply = keys(log, name, ...)
    end
    if reply == nil then
      return reads(name, ...)
    end
    return reply
  end

  local function refuse()
    error('ERR an all-or-nothing script cannot change its protocol or its replication', 0)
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
    setresp = refuse,
    set_repl = refuse,
  }
  return setmetatable(api, { __index = redis }), log.commit, log.undo
end
