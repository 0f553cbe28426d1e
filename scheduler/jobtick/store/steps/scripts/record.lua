-- Records that a step has begun or ended. Only the attempt's holder may.
-- Takes:   holder, lane, run, attempt; name, and `kind` for an empty gather; `state`: 'running', 'failed', or
--          'succeeded' with any result as a raw text; any `cursors`, as `steps.save_cursors` takes them
-- Answers: `lost` if the attempt is no longer the holder's; `stop` if the step is not to begin
local steps = require('steps/steps')

return require('core/transaction')(function()
  require('core/staging').go_on_when_full() -- or a step that has finished would run again
  local run = require('runs/leases').attempt_in(request)
  if not run then return { lost = true } end
  if request.cursors then steps.save_cursors(run, request.cursors) end
  if request.state == 'running' and run.stop then return { stop = true } end
  local step = steps.open(run, request.name, request.kind, request.state)
  if request.state == 'succeeded' then steps.finish(run, step, raw_text(1)) end
  if request.state == 'failed' then step.finished = now end
  return {}
end)
