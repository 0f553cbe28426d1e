-- Makes runs of tasks, with no schedule.
-- Takes:   orders (task, policy; `delay` or `at`; deadline, key, replace), each with its definition as a raw text; any `trace`,
--          `parameters` and `declarations`; `maker`, the run whose code is enqueueing them
-- Answers: for each, its run, or only the id of one that has no key and could start as of now; `queues`, for
--          the tasks of those, the queue that is theirs unless an order names one; `prefix`;
--          `earlier` has the places, from 1, of those that held the key and were left as they are
local enqueueing = require('runs/enqueueing')

local refusal = enqueueing.claim_queues()
if refusal then return refusal end

return require('core/transaction')(function()
  local made, earlier, queues, first = {}, {}, {}, require('schedules/definitions').new_revision(#request.orders)
  enqueueing.note_tasks()
  for index, order in ipairs(request.orders) do
    local name, queue = order.task, policy(order).queue
    local run, is_earlier = enqueueing.add(order, raw_text(index), first + index - 1, request)
    if is_earlier then earlier[#earlier + 1] = index end
    local wait = run.wait or ((paused or run.policy) and require('queue/status').wait_of(run))
    if run.key or wait or run.slot ~= now or run.task ~= name then
      made[index] = { run = run, wait = wait or nil }
    else
      made[index], queues[name] = run.id, not queue and policy(run).queue or queues[name]
    end
  end
  return { runs = made, earlier = earlier, queues = queues, prefix = prefix }
end)
