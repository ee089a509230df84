-- Drops a ledger's oldest entries, and adds them to the balances that an audit starts from.
-- See include/trim.lua, and apply.lua for the keys.

local store = require('store')
local TRIMMED = KEYS[7]

return require('trim')(function(through)
  local accounts, amounts = {}, {}
  local function add(account, amount)
    local n = #accounts + 1
    accounts[n], amounts[n] = account, amount
  end
  for _, entry in ipairs(redis.call('XRANGE', KEYS[2], '-', store.digits(through))) do
    local words = entry[2]
    if words[3] == 'from' then
      add(words[4], -words[8])
      add(words[6], words[8])
    elseif words[3] == 'open' then
      add(words[4], words[6])
    else
      for i = 4, #words, 4 do
        add(words[i], words[i + 2])
      end
    end
  end
  -- Added in the journal's order, each sum is a balance that the account once had, so it is exact.
  local balances, words = store.read(TRIMMED, accounts, {}), {}
  for i, account in ipairs(accounts) do
    balances[account] = (balances[account] or 0) + amounts[i]
  end
  for account, balance in pairs(balances) do
    words[#words + 1] = account
    words[#words + 1] = store.digits(balance)
  end
  return TRIMMED, words
end)
