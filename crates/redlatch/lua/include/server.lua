-- The server's clock, its fences, and whether it may have forgotten live locks.
--
-- KEYS[1]  the record: "1 FENCE EPOCH CHANGED CAUSE RUN". FENCE is the greatest one given, EPOCH
--          is "REPLICATION_ID/EVICTED_KEYS", CHANGED is when that last changed, in ms.
-- ARGV[1]  the gate: "open" to grant; "check" to compare the record with INFO first;
--          "check-failover" to do so but overlook evictions; or the cause of a grace period that
--          the backend already knows of ("restart", "promotion", "eviction").
-- ARGV[2]  the grace period in ms; with a cause, what is left of it.

local call, format, match, find = redis.call, string.format, string.match, string.find
-- Made at its full size, since growing it would cost every call a microsecond.
local server = {
  now = nil, info = nil, recovering = nil, raise_fence = nil, fence = nil, allow_at_maxmemory = nil, save = nil,
}

local micros, millis, last_fence, history, dirty, checked, left, cause

-- The time in ms. It is read once, so one script sees one time.
function server.now()
  if not micros then
    local time = call('TIME')
    micros = time[1] * 1000000 + time[2]
    millis = (micros - micros % 1000) / 1000
  end
  return millis
end

local function load()
  if not last_fence then
    local record = call('GET', KEYS[1]) or ''
    local fence, rest = match(record, '^1 (%d+) ()')
    last_fence, history = tonumber(fence) or 0, rest and string.sub(record, rest) or ''
  end
end

-- One section of INFO. A script may replace this with text that its client read.
function server.info(section)
  return call('INFO', section)
end

-- Brings `history` in line with INFO: when the server last forgot, and why.
local function update(replication, stats)
  local function field(text, name)
    local _, colon = find(text, name, 1, true)
    return colon and match(text, '^%w+', colon + 1) or '0'
  end
  local now_id, evicted = field(replication, '\nmaster_replid:'), stats and field(stats, '\nevicted_keys:')
  local id, recorded, changed, why, was_run = match(history, '^(%w+)/(%d+) (%d+) (%a+) (%w+)')
  if id == now_id and (evicted or recorded) == recorded then
    return
  end
  local now, about = server.now(), server.info('server')
  local run, was_evicted = field(about, '\nrun_id:'), recorded
  if run ~= was_run then
    -- The uptime can read almost a second high.
    changed = now - math.max(field(about, '\nuptime_in_seconds:') - 1, 0) * 1000
    why, was_evicted = 'restart', '0'
  end
  -- A new id with no second id is a first replica attaching, which loses nothing.
  if id ~= now_id and find(field(replication, '\nmaster_replid2:'), '[^0]') then
    -- A primary that loads its own snapshot has a second id too, but has received no replication
    -- stream. A replica that was cut off all its life looks the same, so both are dated now.
    local received = match(server.info('stats'), '\ntotal_net_repl_input_bytes:(%d+)')
    why = run ~= was_run and received == '0' and 'restart' or 'promotion'
    -- Clients of the old primary may trust a verdict on it for this much longer.
    changed = now + math.floor(ARGV[2] / 100)
  end
  if evicted and evicted ~= was_evicted then
    changed, why = math.max(now, changed), 'eviction'
  end
  history, dirty = format('%s/%s %d %s %s', now_id, evicted or recorded or '0', changed, why, run), true
end

local function check(watch_evictions)
  load()
  local replication, stats = server.info('replication'), watch_evictions and server.info('stats')
  local id, evicted, changed, why = match(history, '^([^/]+)/(%d+) (%d+) (%a+)')
  -- Looking for the recorded values costs less than reading the present ones.
  local is_same = id and find(replication, 'master_replid:' .. id .. '\r', 1, true)
    and (not stats or find(stats, 'evicted_keys:' .. evicted .. '\r', 1, true))
  if not is_same then
    update(replication, stats)
    changed, why = match(history, ' (%d+) (%a+)')
  end
  local grace, now = tonumber(ARGV[2]), server.now()
  if changed - now > grace then
    -- The clock stepped far back. Counting from now keeps the wait to one grace period.
    history, changed, dirty = string.gsub(history, ' %d+', format(' %d', now), 1), now, true
  end
  if changed + grace > now then
    left, cause = changed + grace - now, why
  end
end

-- Nothing if grants may be made. Otherwise the ms left of the grace period, and its cause.
function server.recovering()
  if not checked then
    checked = true
    local gate = ARGV[1]
    if gate == 'check' or gate == 'check-failover' then
      check(gate == 'check')
    elseif gate ~= 'open' then
      left, cause = tonumber(ARGV[2]), gate
    end
  end
  return left, cause
end

-- Makes every later fence greater than this one.
function server.raise_fence(fence)
  load()
  if fence > last_fence then
    last_fence, dirty = fence, true
  end
end

-- A fence above all earlier ones. The clock covers a lost record; the record covers a clock that
-- steps back.
function server.fence()
  load()
  server.now()
  server.raise_fence(math.max(micros, last_fence + 1))
  return last_fence
end

-- Redis lets a script write at maxmemory only if its first write cannot add data. This is one.
function server.allow_at_maxmemory()
  call('PERSIST', KEYS[1])
end

-- Stores what the other functions changed. Call it before returning.
function server.save()
  if dirty then
    call('SET', KEYS[1], format('1 %d ', last_fence) .. history)
    dirty = false
  end
end

return server
