-- A run whose state is 'waiting' sleeps, or waits for its children, in the step that its `step` numbers. It is in
-- `suspended`, by when there is next something to do for it.
local records, placement, steps = require('core/records'), require('queue/placement'), require('steps/steps')
local suspension = {}

local function resume(run, step)
  local owner = records.owner(run)
  run.step = nil
  if run.stop then return require('runs/endings')(run, owner, 'cancelled', run.stop) end
  steps.finish(run, step)
  if step.kind == 'sleep' then run.began = run.began + now - run.tries[#run.tries].finished end
  require('declarations/updating').refresh(run, owner)
  if policy(run).max_duration then require('monitoring/durations').time_attempt(run) end
  placement.send(run, step.kind == 'gather')
  require('runs/activity').note_latest(run, owner)
end

-- Does what there is to do for it now. It then waits on, is queued or has ended. Answers whether that was all.
function suspension.go_on(run)
  local step = run.steps[run.step]
  local wakes = step.next and require('steps/passes').advance(run, step) or step.wakes and step.wakes > now and step.wakes
  placement.leave(run)
  if not (wakes or (step.counts or NONE).active) then
    resume(run, step)
  else
    run.wakes = wakes or nil
    placement.enter(run, 'waiting')
  end
  return wakes ~= now
end

function suspension.go_on_and_review(run)
  local all = suspension.go_on(run)
  if not SHARED.ACTIVE[run.state] then require('runs/activity').review(records.owner(run)) end
  return all
end

-- For a run whose attempt has ended at a sleep or a gather. `asked` has the step's name and kind. For a sleep it has
-- `at` or `wait`, and for a gather whose calls have just been stored, their `size` and any `trace`.
function suspension.begin(run, asked)
  local step, number = steps.open(run, asked.name, asked.kind, 'waiting')
  run.step = number
  if asked.kind == 'sleep' then
    step.wakes = step.wakes or asked.at or now + asked.wait
    if policy(run).max_duration then call('ZREM', P .. 'limited', run.id) end
  else
    if not step.first then
      step.made, step.size, step.trace = run.children or 0, asked.size, asked.trace
      step.first, run.children = step.made + 1, step.made + step.size
    end
    require('steps/passes').start(step)
  end
  suspension.go_on(run)
end

-- A parent is cancelled once its children have ended. Answers as `go_on` does. The caller reviews its owner.
function suspension.stop(run, reason)
  local step = run.steps[run.step]
  if not run.stop then
    run.stop, step.redo = reason, nil
    require('steps/passes').start(step)
  end
  return suspension.go_on(run)
end

-- Answers whether it was waiting for a child that is gone.
function suspension.repair(run)
  local step = run.steps[run.step]
  if not step.counts or step.next or not require('steps/passes').finds_a_gap(run, step) then return false end
  require('steps/passes').start(step)
  suspension.go_on_and_review(run)
  return true
end

return suspension
