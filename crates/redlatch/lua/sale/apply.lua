-- Applies a batch of requests to one sale, after returning expired holds to its stock.
--
-- KEYS[1-4], ARGV[1]  see include/store.lua. The head adds stock, available, reserved, confirmed,
--                     limit, hold, opens and closes; the last three are in ms, or 0 for none.
-- KEYS[5]  orders: the record of each reserved or confirmed order, by id. Records of other ids are
--          among the recent answers.
-- KEYS[6]  buyers: the units that each has
-- KEYS[7]  holds: the ids of unpaid orders, scored by when they expire
-- ARGV     per member: "VERB QUANTITY", an id, a buyer. The verb "try" is a "reserve" whose id
--          nobody will ask about again if it is refused, so that a crowd costs no memory.
-- Record   "STATE QUANTITY NUMBER BUYER", where NUMBER is that of the first answer
-- Answers  'WORD NUMBER'; see src/store/answer.rs

local store = require('store')
local refusal = store.open('stock', 'available', 'reserved', 'confirmed', 'limit', 'hold', 'opens', 'closes')
if refusal then
  return { refusal }
end

local ARGV, digits, match = ARGV, store.digits, string.match
local ORDERS, BUYERS, HOLDS = KEYS[5], KEYS[6], KEYS[7]
local RECORD = '^(%S+) (%d+) (%d+) (.*)'
local IS_ORDER = { reserved = true, confirmed = true, cancelled = true, expired = true }
-- The most holds that one call returns to stock.
local SWEEP = 256

local now, limit, available, reserved = store.now(), store.limit, store.available, store.reserved
local has_holds = store.hold > 0
local expiry = has_holds and digits(now + store.hold) or '0'

-- Everything is read first.
local due = has_holds and redis.call('ZRANGEBYSCORE', HOLDS, '-inf', digits(now), 'LIMIT', '0', digits(SWEEP)) or {}
local more_are_due = #due == SWEEP
local ids, names, members = {}, {}, (#ARGV - 1) / 3
for i = 1, members do
  ids[i], names[i] = ARGV[3 * i], ARGV[3 * i + 1]
end
local records, RECENT = store.recall(ids)
store.read(ORDERS, ids, records)
store.read(ORDERS, due, records)
for _, record in pairs(records) do
  names[#names + 1] = select(4, match(record, RECORD))
end
local bought = store.read(BUYERS, names, {})

local orders, buyers, recent, ended, holds, paid, returned = {}, {}, {}, {}, {}, {}, {}
local orders_size, buyers_size = 0, 0
-- Each event is a member's number, for a reservation, or else its own four values.
local events, count = {}, 0

local function log(...)
  count = count + 1
  events[count] = { ... }
end

local function remember(id, record)
  local n = #recent
  recent[n + 1], recent[n + 2], records[id] = id, record, record
end

-- Ends a reservation as `state`, unless it has ended or its time is up, and says how it ended.
local function finish(id, state)
  local was, quantity, expires, buyer = match(records[id] or '', RECORD)
  if was ~= 'reserved' then
    return IS_ORDER[was or ''] and was or 'unknown'
  elseif has_holds and tonumber(expires) <= now then
    state = 'expired'
  end
  local record = state .. ' ' .. quantity .. ' ' .. expires .. ' ' .. buyer
  reserved = reserved - quantity
  if state == 'confirmed' then
    store.confirmed = store.confirmed + quantity
    orders[orders_size + 1], orders[orders_size + 2], orders_size, records[id] = id, record, orders_size + 2, record
  else
    available, bought[buyer], returned[buyer] = available + quantity, (bought[buyer] or quantity) - quantity, true
    ended[#ended + 1] = id
    remember(id, record)
  end
  if has_holds then
    paid[#paid + 1] = id
  end
  log(state, id, buyer, quantity)
  return state
end

local function replay(record, ask, buyer)
  local state, quantity, number, first_buyer = match(record, RECORD)
  if quantity ~= ask.quantity or first_buyer ~= buyer then
    return 'reused'
  end
  return (IS_ORDER[state] and 'reserved' or state) .. ' ' .. number
end

local RESERVED = 'reserved ' .. expiry
local is_early, is_closed = now < store.opens, store.closes > 0 and now >= store.closes

local function reserve(ask, id, buyer, member)
  local units, has = ask.units, bought[buyer] or 0
  local word, number
  if is_early then
    word, number = 'early', store.opens
  elseif is_closed then
    word, number = 'closed', store.closes
  elseif has + units <= limit and units <= available then
    local record, o, b = ask.record .. buyer, orders_size, buyers_size
    available, reserved, bought[buyer] = available - units, reserved + units, has + units
    orders[o + 1] = id
    orders[o + 2], orders_size = record, o + 2
    buyers[b + 1] = buyer
    buyers[b + 2], buyers_size = has == 0 and ask.quantity or digits(has + units), b + 2
    if ask.verb ~= 'try' then
      records[id] = record
    end
    if has_holds then
      local n = #holds
      holds[n + 1], holds[n + 2] = expiry, id
    end
    count = count + 1
    events[count] = member
    return RESERVED
  elseif more_are_due then
    return 'again'
  elseif has + units > limit then
    word, number = 'limit', limit
  else
    word, number = 'sold-out', available
  end
  number = digits(number)
  if ask.verb ~= 'try' then
    remember(id, word .. ' ' .. ask.quantity .. ' ' .. number .. ' ' .. buyer)
  end
  return word .. ' ' .. number
end

local function restock(ask, id)
  if store.stock + ask.units > store.MAX then
    return 'overflow'
  end
  store.stock, available = store.stock + ask.units, available + ask.units
  remember(id, 'done ' .. ask.quantity .. ' ' .. digits(store.stock) .. ' ')
  log('restocked', id, '', ask.quantity)
  return 'done ' .. digits(store.stock)
end

for _, id in ipairs(due) do
  if finish(id, 'expired') == 'unknown' then
    paid[#paid + 1] = id
  end
end

local asks, answers = {}, {}
for i = 1, members do
  local word, id, buyer = ARGV[3 * i - 1], ids[i], names[i]
  local ask = asks[word]
  if not ask then
    local verb, quantity = match(word, '^(%a+) (%d+)')
    local record = 'reserved ' .. quantity .. ' ' .. expiry .. ' '
    ask = { verb = verb, quantity = quantity, units = quantity + 0, record = record }
    asks[word] = ask
  end
  local verb = ask.verb
  if verb == 'confirm' then
    answers[i] = finish(id, 'confirmed')
  elseif verb == 'cancel' then
    answers[i] = finish(id, 'cancelled')
  elseif verb == 'expire' then
    answers[i] = more_are_due and 'again' or 'done'
  elseif records[id] then
    answers[i] = replay(records[id], ask, buyer)
  elseif verb == 'restock' then
    answers[i] = restock(ask, id)
  else
    answers[i] = reserve(ask, id, buyer, i)
  end
end

local gone = {}
for buyer in pairs(returned) do
  local units = bought[buyer]
  if units > 0 then
    buyers[buyers_size + 1], buyers[buyers_size + 2] = buyer, digits(units)
    buyers_size = buyers_size + 2
  else
    gone[#gone + 1] = buyer
  end
end

local call = redis.call

local function append(key, entry, i)
  local e = events[i]
  local word = ARGV[type(e) == 'number' and 3 * e - 1]
  if word then
    call('XADD', key, entry, 'event', 'reserved', 'id', ids[e], 'buyer', names[e], 'quantity', asks[word].quantity)
  else
    call('XADD', key, entry, 'event', e[1], 'id', e[2], 'buyer', e[3], 'quantity', e[4])
  end
end

-- Removals come last: while its slot migrates, a key that has been emptied cannot be touched again.
store.commit(count, append, {
  { 'HSET', ORDERS, orders }, { 'HSET', RECENT, recent }, { 'HSET', BUYERS, buyers }, { 'ZADD', HOLDS, holds },
  { 'HDEL', ORDERS, ended }, { 'HDEL', BUYERS, gone }, { 'ZREM', HOLDS, paid },
}, 'stock', digits(store.stock), 'available', digits(available), 'reserved', digits(reserved),
  'confirmed', digits(store.confirmed))
return store.reply(answers)
