-- Makes runs of tasks, with no schedule.
-- Takes:   orders (task, policy; `delay` or `at`; key, replace), each with its definition as a raw text; any `trace`,
--          `parameters` and `declarations`; `maker`, the run whose code is enqueueing them
-- Answers: for each, its run, or only the id of one that has no key and is in its RQ queue as of now;
--          `earlier` has the places, from 1, of those that held the key and were left as they are
local enqueueing = require('runs/enqueueing')

local refusal = enqueueing.claim_queues()
if refusal then return refusal end

return require('core/transaction')(function()
  local made, earlier, first = {}, {}, require('schedules/definitions').new_revision(#request.orders)
  enqueueing.note_tasks()
  for index, order in ipairs(request.orders) do
    local name = order.task
    local run, is_earlier = enqueueing.add(order, raw_text(index), first + index - 1, request)
    if is_earlier then earlier[#earlier + 1] = index end
    made[index] = (run.key or run.wait or run.slot ~= now or run.task ~= name) and run or run.id
  end
  return { runs = made, earlier = earlier }
end)
