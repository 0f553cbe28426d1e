-- What an owner's runs are doing. `busy` has the schedules that have a run that has yet to end.
local staging, records = require('core/staging'), require('core/records')
local activity = {}

function activity.is_busy(owner)
  local waiting = records.key(owner, 'waiting')
  if staging.gathered[waiting] then staging.send(waiting) end
  return call('EXISTS', records.key(owner, 'active'), waiting) > 0
end

-- An owner's state says which run changed last.
function activity.note_latest(run, owner)
  owner.last, owner.last_at = run.state, run.slot
  records.save_owner(owner)
end

-- Called when a run has ended or the slots have changed: the next run gets its turn, or else a schedule that has
-- nothing left to do is wound up.
function activity.review(owner)
  if owner.task then return end
  if activity.is_busy(owner) then return require('runs/turns').give_next(owner) end
  staging.write('ZREM', P .. 'busy', owner.schedule)
  if not owner.next then require('schedules/removal').wind_up(owner) end
end

return activity
