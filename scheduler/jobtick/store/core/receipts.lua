-- A receipt is wanted only until its sender has tried again. See transaction.lua.
local staging = require('core/staging')
local receipts = {}

function receipts.drop_old()
  local found = call('HSCAN', P .. 'meta', staging.get('meta', 'receipts_at') or 0, 'MATCH', 'receipt:*', 'COUNT', 100)
  for index = 1, #found[2], 2 do
    local time = tonumber(string.match(found[2][index + 1], '^%d+ (%d+)')) or 0
    if math.abs(now - time) > 60000 then staging.set('meta', found[2][index], false) end
  end
  staging.set('meta', 'receipts_at', found[1])
end

return receipts
