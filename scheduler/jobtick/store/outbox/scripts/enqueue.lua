-- Makes a run for each row of an outbox that has made none yet.
-- Takes:   orders, as runs/scripts/enqueue.lua does, but each with its row's `token`, any `ending` for its run's id,
--          and its own `trace` and `maker`
-- Answers: nothing
local enqueueing, marks = require('runs/enqueueing'), require('outbox/marks')

local refusal = enqueueing.claim_queues()
if refusal then return refusal end

return require('core/transaction')(function()
  local first = require('schedules/definitions').new_revision(#request.orders)
  enqueueing.note_tasks()
  for index, order in ipairs(request.orders) do
    if marks.add(order.token) then enqueueing.add(order, raw_text(index), first + index - 1, order) end
  end
  return {}
end)
