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

local entries, orders, recent, ended, holds, paid, changed = {}, {}, {}, {}, {}, {}, {}
local entries_size, orders_size = 0, 0

local function log(event, id, buyer, quantity)
  local e, n = entries, entries_size
  e[n + 1], e[n + 2], e[n + 3], e[n + 4], e[n + 5] = 8, 'event', event, 'id', id
  e[n + 6], e[n + 7], e[n + 8], e[n + 9], entries_size = 'buyer', buyer, 'quantity', quantity, n + 9
end

local function keep_order(id, record)
  orders[orders_size + 1], orders[orders_size + 2], orders_size = id, record, orders_size + 2
  records[id] = record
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
    keep_order(id, record)
  else
    available, bought[buyer], changed[buyer] = available + quantity, (bought[buyer] or quantity) - quantity, true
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

local function reserve(ask, id, buyer)
  local units, has = ask.units, bought[buyer] or 0
  local word, number
  if now < store.opens then
    word, number = 'early', store.opens
  elseif store.closes > 0 and now >= store.closes then
    word, number = 'closed', store.closes
  elseif has + units <= limit and units <= available then
    available, reserved, bought[buyer], changed[buyer] = available - units, reserved + units, has + units, true
    keep_order(id, ask.record .. buyer)
    if has_holds then
      local n = #holds
      holds[n + 1], holds[n + 2] = expiry, id
    end
    log('reserved', id, buyer, ask.quantity)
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
    answers[i] = reserve(ask, id, buyer)
  end
end

local buyers, buyers_size, gone = {}, 0, {}
for buyer in pairs(changed) do
  local units = bought[buyer]
  if units > 0 then
    buyers[buyers_size + 1], buyers[buyers_size + 2] = buyer, units == 1 and '1' or digits(units)
    buyers_size = buyers_size + 2
  else
    gone[#gone + 1] = buyer
  end
end
-- Removals come last: while its slot migrates, a key that has been emptied cannot be touched again.
store.commit(entries, {
  { 'HSET', ORDERS, orders }, { 'HSET', RECENT, recent }, { 'HSET', BUYERS, buyers }, { 'ZADD', HOLDS, holds },
  { 'HDEL', ORDERS, ended }, { 'HDEL', BUYERS, gone }, { 'ZREM', HOLDS, paid },
}, 'stock', digits(store.stock), 'available', digits(available), 'reserved', digits(reserved),
  'confirmed', digits(store.confirmed))
return store.reply(answers)
