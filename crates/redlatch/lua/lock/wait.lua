-- Asks for one lock in turn: joins its queue, keeps a place there, or claims what was offered.
--
-- KEYS   the server's record, then the lock's five keys
-- ARGV   the gate, what channels start with, then per member: its entry, its TTL in ms, and its
--        place: '' to stay out of the queue, else 'l' (listens) or 'p' (polls) and its ticket or 0
-- Reply  the usual answer, then a member's number and its answer wherever that differs:
--        { 'granted', fence, 1 if the batched release will do }
--        { 'busy', ticket, ms until it is worth asking again, the lock's value or '' }
--        { 'recovering', ticket, ms left, cause }
--        { 'limit', the holders' limit }

local queue = require('queue')
local call, sub = redis.call, string.sub
local args = ARGV
local count = #args / 3 - 1
-- A waiter asks again within this many ms anyway.
local HEARTBEAT = 800

-- Behind an exclusive holder that is already marked, waiters have only to join or keep their places.
local value = redis.pcall('GET', KEYS[2])
local holders_token = type(value) == 'string' and string.match(value, '^rl1:(%x+):xq')
for i = 1, count do
  holders_token = args[3 * i + 3] ~= '' and sub(args[3 * i + 1], 27, 58) ~= holders_token and holders_token
end
local time_left = holders_token and call('PTTL', KEYS[2])
if time_left and time_left >= HEARTBEAT then
  local reply = { false }
  for i = 1, count do
    reply[2 * i], reply[2 * i + 1] = i, { 'busy', queue.join(args[3 * i + 1], args[3 * i + 3]), time_left, value }
  end
  queue.save()
  return reply
end

local server, holder, lock = require('server'), require('holder'), require('lock')
local holders, tickets, tokens, calling, has_joined = {}, {}, {}, {}, false
for i = 1, count do
  local h = holder.parse(sub(args[3 * i + 1], 23))
  holders[i], tokens[i], tickets[i] = h, h.token, args[3 * i + 3] ~= '' and sub(args[3 * i + 3], 2) + 0
  if tickets[i] then
    calling[args[3 * i + 1]] = true
  end
end
if lock.group then
  lock.group.fetch(tokens)
end

local function join(i)
  tickets[i], has_joined = queue.join(args[3 * i + 1], args[3 * i + 3]), true
end

-- Those that had a place take it again before anyone is admitted.
for i = 1, count do
  if tickets[i] and tickets[i] > 0 and not lock.find(tokens[i]) and not lock.disagrees(holders[i], true) then
    join(i)
  end
end
if lock.mode ~= 'x' then
  require('handoff')(calling)
end

local reply = { false }

-- Nothing for the usual answer, which is a new grant.
local function ask(i)
  local h, ticket, ttl = holders[i], tickets[i], args[3 * i + 2]
  local own, fits = lock.find(h.token), lock.fits(h)
  if not own and lock.disagrees(h, ticket and ticket > 0) then
    return { 'limit', lock.limit }
  end
  -- A waiter behind a holder needs no word on the server's state, which is the costly part.
  local left, cause
  if own or fits or not ticket then
    left, cause = server.recovering()
  end
  if own and not left then
    lock.prolong(own, ttl)
    return { 'granted', holder.fence(own.text) }
  elseif fits and not left and queue.tail() == 0 then
    local fence = lock.grant(h, ttl)
    reply[1] = reply[1] or { 'granted', tonumber(fence) }
    return nil
  end
  if ticket == 0 and not own then
    join(i)
  end
  return { left and 'recovering' or 'busy', tickets[i] or 0, left or -1, cause or '' }
end

for i = 1, count do
  local answer = ask(i)
  if answer then
    reply[#reply + 1] = i
    reply[#reply + 1] = answer
  end
end
if has_joined then
  queue.save()
  lock.mark = 'q'
end
lock.save()

local expiry
for at = 1, #reply, 2 do
  local answer = reply[at] or {}
  if answer[1] == 'granted' then
    answer[3] = not lock.group and lock.mark == '-' and 1 or 0
  elseif answer[1] == 'busy' then
    expiry = expiry or lock.unfinished and 0 or lock.group and lock.group.next_expiry() or call('PTTL', KEYS[2])
    answer[3], answer[4] = expiry, lock.value or ''
    if answer[2] > 0 and expiry >= 0 and expiry < HEARTBEAT then
      -- Those far back come later, so that a short lease does not wake the whole queue at once.
      local rank = call('ZRANK', KEYS[5], args[3 * reply[at - 1] + 1]) or 0
      answer[3] = math.max(expiry, math.floor(rank / 10))
    end
  end
end
return reply
