-- Applies a batch of postings and openings to one ledger.
--
-- KEYS[1-4], ARGV[1]  see include/store.lua
-- KEYS[5]  balances, by account
-- KEYS[6]  overdrafts: how far below zero each account that has one may go
-- KEYS[7]  each account's balance as of the last trimmed entry
-- ARGV     per member: its print, which is a verb's letter and a digest of the rest; its id; and
--            t  transfer: from, to, amount
--            o  open: account, balance, overdraft
--            p  posting: the number of legs, then an account and a signed amount for each
-- Record   the print, then the answer
-- Answers  the entry's number, or 'WORD LEG BALANCE'; see src/store/answer.rs

local store = require('store')
local refusal = store.open()
if refusal then
  return { refusal }
end

local ARGV, MAX, byte, format, tonumber = ARGV, store.MAX, string.byte, string.format, tonumber
local call, BALANCES, OVERDRAFTS = redis.call, KEYS[5], KEYS[6]
local TRANSFER, OPEN = byte('to', 1, 2)

-- Everything is read first. A balance is false if there is no such account.
local starts, ids, accounts, balances = {}, {}, {}, {}
do
  local at, members, count, size = 2, 0, 0, #ARGV
  while at <= size do
    members = members + 1
    starts[members], ids[members] = at, ARGV[at + 1]
    local verb, first, last, step = byte(ARGV[at]), at + 2, at + 3, 1
    if verb == TRANSFER then
      at = at + 5
    elseif verb == OPEN then
      at, last = at + 5, first
    else
      at, first, step = at + 3 + 2 * ARGV[first], first + 1, 2
      last = at - 1
    end
    for i = first, last, step do
      local account = ARGV[i]
      if balances[account] == nil then
        count = count + 1
        accounts[count], balances[account] = account, false
      end
    end
  end
end
local records, RECENT = store.recall(ids)
local damaged, found = {}, store.fetch(BALANCES, accounts)
for i = 1, #accounts do
  local balance = found[i] and tonumber(found[i])
  if balance and balance % 1 == 0 and balance >= -MAX and balance <= MAX then
    balances[accounts[i]], found[i] = balance, balance
  elseif found[i] then
    damaged[accounts[i]] = true
  end
end

-- Where in ARGV each member that gets an entry starts.
local entries, last, number = {}, store.last, store.last
local overdrafts, new_overdrafts = {}, {}

local function overdraft(account)
  overdrafts[account] = overdrafts[account] or tonumber(call('HGET', OVERDRAFTS, account)) or 0
  return overdrafts[account]
end

-- Why the account cannot take `amount`, if it cannot. A sum past MAX may be rounded, but never
-- back into range.
local function objection(leg, account, amount)
  local balance = balances[account]
  if not balance then
    return format(damaged[account] and 'damaged %d' or 'unknown %d', leg)
  end
  local after = balance + amount
  if amount < 0 and after < 0 and after < -overdraft(account) then
    return format('short %d %d', leg, balance)
  elseif after > MAX then
    return format('overflow %d %d', leg, balance)
  end
end

-- Each of these returns its refusal, or changes the balances.

local function transfer(at)
  local from, to, amount = ARGV[at], ARGV[at + 1], ARGV[at + 2] + 0
  local has, gets = balances[from], balances[to]
  if not (has and gets and has >= amount and gets + amount <= MAX) then
    local debit, credit = objection(1, from, -amount), objection(2, to, amount)
    if debit or credit then
      return has and not gets and credit or debit or credit
    end
  end
  balances[from], balances[to] = has - amount, gets + amount
end

local function open(at)
  local account, balance, allowed = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  if balances[account] or damaged[account] then
    return 'exists'
  end
  if allowed ~= '0' then
    -- Reading it checks the key's type.
    overdraft(account)
    new_overdrafts[#new_overdrafts + 1] = account
    new_overdrafts[#new_overdrafts + 1] = allowed
  end
  balances[account], overdrafts[account] = tonumber(balance), tonumber(allowed)
end

local function post(at)
  local legs, first = tonumber(ARGV[at]), nil
  for leg = 1, legs do
    local account = ARGV[at + 2 * leg - 1]
    local why = objection(leg, account, tonumber(ARGV[at + 2 * leg]))
    if not balances[account] then
      return why
    end
    first = first or why
  end
  if first then
    return first
  end
  for i = at + 1, at + 2 * legs, 2 do
    balances[ARGV[i]] = balances[ARGV[i]] + ARGV[i + 1]
  end
end

local function append(key, entry, i)
  local at = entries[i]
  local verb, id, first, second, third = byte(ARGV[at]), ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
  if verb == TRANSFER then
    call('XADD', key, entry, 'id', id, 'from', first, 'to', second, 'amount', third)
  elseif verb == OPEN then
    call('XADD', key, entry, 'id', id, 'open', first, 'balance', second, 'overdraft', third)
  else
    local words = {}
    for leg = 1, tonumber(first) do
      local n, from = 4 * leg, at + 2 * leg + 1
      words[n - 3], words[n - 2], words[n - 1], words[n] = 'account' .. leg, ARGV[from], 'amount' .. leg, ARGV[from + 1]
    end
    call('XADD', key, entry, 'id', id, unpack(words))
  end
end

local function replay(record, print)
  if string.sub(record, 1, #print) ~= print then
    return 'reused'
  end
  local answer = string.sub(record, #print + 1)
  return tonumber(answer) or (string.gsub(answer, '^unknown', 'was-unknown'))
end

local answers, recent, recent_size = {}, {}, 0
for i = 1, #starts do
  local at, id = starts[i], ids[i]
  local print = ARGV[at]
  if records[id] then
    answers[i] = replay(records[id], print)
  else
    local verb = byte(print)
    local answer = (verb == TRANSFER and transfer or verb == OPEN and open or post)(at + 2)
    if not answer then
      number = number + 1
      entries[number - last] = at
    end
    answers[i] = answer or number
    if answer ~= 'exists' then
      local record = answer and print .. answer or format('%s%d', print, number)
      records[id], recent[recent_size + 1], recent[recent_size + 2], recent_size = record, id, record, recent_size + 2
    end
  end
end

local updates, updates_size = {}, 0
for i = 1, #accounts do
  local balance = balances[accounts[i]]
  if balance and balance ~= found[i] then
    updates[updates_size + 1] = accounts[i]
    updates[updates_size + 2], updates_size = format('%d', balance), updates_size + 2
  end
end
store.commit(number - last, append, {
  { 'HSET', BALANCES, updates }, { 'HSET', OVERDRAFTS, new_overdrafts }, { 'HSET', RECENT, recent },
})
return store.reply(answers)
