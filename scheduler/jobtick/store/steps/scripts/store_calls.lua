-- Stores some of a gather's calls. None becomes a run before the attempt has ended with them all stored, so an attempt
-- that is cut off leaves only what the next one writes over.
-- Takes:   holder, lane, run, attempt; name; `offset`, how many of its calls came before; orders, `parameters` and
--          `declarations`, as runs/scripts/enqueue.lua does. With an offset of 0, any `order`: the JSON text of which
--          place answers each call, where several share a key
-- Answers: `lost` if the attempt is no longer the holder's
local staging, children, enqueueing = require('core/staging'), require('steps/children'), require('runs/enqueueing')

local refusal = enqueueing.claim_queues()
if refusal then return refusal end

return require('core/transaction')(function()
  local run = require('runs/leases').attempt_in(request)
  if not run then return { lost = true } end
  local before = (run.children or 0) + request.offset
  enqueueing.note_tasks()
  if request.offset == 0 then
    require('steps/steps').open(run, request.name, 'gather', 'running')
    staging.set('gathered:' .. run.id, 'order ' .. children.field(before + 1), request.order or false)
  end
  for index, order in ipairs(request.orders) do
    staging.set('calls:' .. run.id, children.field(before + index), encode(order) .. '\n' .. raw_text(index))
  end
  return {}
end)
