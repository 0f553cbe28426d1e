-- Says that an outbox is stuck, or that it is not. A report that nobody renews goes after a day.
-- Takes:   name; `stuck`, if it is: an `OutboxRecord`, but with the `age` of its row in place of `since`
-- Answers: nothing
local staging = require('core/staging')

return require('core/transaction')(function()
  local stuck = request.stuck
  if stuck then
    stuck.since, stuck.age = now - stuck.age, nil
    staging.set('outboxes', request.name, encode(stuck))
    call('ZADD', P .. 'expiring', now + SHARED.DAY, 'outbox ' .. request.name)
  elseif staging.get('outboxes', request.name) then
    staging.set('outboxes', request.name, false)
    staging.after_commit('ZREM', P .. 'expiring', 'outbox ' .. request.name)
  end
  return {}
end)
