-- A person says that a loss of data needs no more attention.
-- Answers: `count`, 1 if its incident was open
local staging = require('core/staging')

return require('core/transaction')(function()
  staging.go_on_when_full()
  local text = staging.get('conditions', 'emptied:')
  if not text then return { count = 0 } end
  staging.set('conditions', 'emptied:', false)
  require('monitoring/announcements').add('resolved', text)
  return { count = 1 }
end)
