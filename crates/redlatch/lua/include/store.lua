-- What a sale and a ledger share: a head, a numbered log, and the answers given to recent ids.
--
-- A script reads and decides first, and writes once, in `commit`, where nothing can fail half-way.
--
-- KEYS[1]     the head, a hash: format, life, last, trimmed, keep, turn, turned, and its kind's own
-- KEYS[2]     the log, a stream whose ids are NUMBER-MILLISECONDS
-- KEYS[3, 4]  hashes of answers by id. One is written to, and they change places every `keep` ms.
-- ARGV[1]     the life that the client knows of, or "any". Each creation draws a new one, so a late
--             request cannot touch a later sale or ledger of the same name.

local call, format, tonumber, unpack = redis.call, string.format, tonumber, unpack
local HEAD, LOG = KEYS[1], KEYS[2]
-- The most values to unpack at once. It is even, so that pairs stay together.
local CHUNK = 900

local store = { MAX = 9007199254740991 }

function store.digits(number)
  return format('%d', number)
end

-- Reads the head into `store`, the named fields included. It returns a refusal, or nothing.
function store.open(...)
  local head = call('HMGET', HEAD, 'format', 'life', 'last', 'trimmed', 'keep', 'turn', 'turned', ...)
  if head[1] ~= '1' then
    return head[1] and 'format' or 'missing'
  elseif ARGV[1] ~= head[2] and ARGV[1] ~= 'any' then
    return 'stale ' .. head[2]
  end
  store.life, store.last, store.trimmed = head[2], head[3] + 0, head[4] + 0
  store.keep, store.turn, store.turned = head[5] + 0, head[6] + 0, head[7] + 0
  for i, name in ipairs({ ... }) do
    store[name] = head[7 + i] + 0
  end
end

-- The time in ms. It is read once, so one script sees one time.
function store.now()
  if not store.time then
    local time = call('TIME')
    store.time = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return store.time
end

-- The value of each of `fields` in a hash, or false.
function store.fetch(key, fields)
  local values
  for first = 1, #fields, CHUNK do
    local more = call('HMGET', key, unpack(fields, first, math.min(#fields, first + CHUNK - 1)))
    for i = 1, values and #more or 0 do
      values[first + i - 1] = more[i]
    end
    values = values or more
  end
  return values or {}
end

-- Adds to `found` the value of each of `fields` that the hash has.
function store.read(key, fields, found)
  local values = store.fetch(key, fields)
  for i = 1, #values do
    if values[i] then
      found[fields[i]] = values[i]
    end
  end
  return found
end

function store.write(command, key, words)
  for first = 1, #words, CHUNK do
    call(command, key, unpack(words, first, math.min(#words, first + CHUNK - 1)))
  end
end

-- The recorded answers to `ids`, and the key for new ones. When the newer hash is `keep` old, all
-- of the older one is due, and goes in one step however large it is.
function store.recall(ids)
  if store.now() - store.turned >= store.keep then
    store.turn = 1 - store.turn
    call('UNLINK', KEYS[3 + store.turn])
    call('HSET', HEAD, 'turn', format('%d', store.turn), 'turned', format('%d', store.now()))
  end
  local found = {}
  for i = 3, 4 do
    if call('HLEN', KEYS[i]) > 0 then
      store.read(KEYS[i], ids, found)
    end
  end
  return found, KEYS[3 + store.turn]
end

-- Makes all of a batch's changes or, if the server would turn one down, none.
--
-- count    how many entries the log gets
-- append   function(key, id, i), which adds the ith of them
-- writes   each { command, key, words }, of keys that the script has read and so knows the type of
-- ...      fields and values for the head
function store.commit(count, append, writes, ...)
  local now = format('%d', store.now())
  -- The server checks its memory at the first write only. This one also gives a WAIT something to
  -- wait for when the batch holds nothing but retries.
  call('HSET', HEAD, 'touched', now)
  for _, write in ipairs(writes) do
    -- No name is empty, so these change nothing, but they fail if the ACL forbids the command.
    if write[3][1] and write[1] == 'ZADD' then
      call('ZADD', write[2], 'XX', '0', '')
    elseif write[3][1] and write[1] ~= 'HSET' then
      call(write[1], write[2], '')
    end
  end
  -- If the log takes the first entry, it takes the rest.
  local last, id = store.last, '%d-' .. now
  for i = 1, count do
    append(LOG, format(id, last + i), i)
  end
  for _, write in ipairs(writes) do
    store.write(write[1], write[2], write[3])
  end
  if count > 0 then
    call('HSET', HEAD, 'last', format('%d', last + count), ...)
  end
end

-- A batch's reply: the first member's answer, then the number and answer of each that differs.
function store.reply(answers)
  local usual = answers[1]
  local reply, size = { usual }, 1
  for i = 2, #answers do
    if answers[i] ~= usual then
      reply[size + 1], reply[size + 2], size = i, answers[i], size + 2
    end
  end
  return reply
end

-- The number in a log entry's id.
function store.number(id)
  return tonumber(string.match(id, '^%d+'))
end

return store
