-- What it means for a schedule that a run has not succeeded, and what makes that good.
local staging, owners, incidents = require('core/staging'), require('core/owners'), require('monitoring/incidents')
local setbacks = {}

local FAILING = require('alert_kinds').FAILING

-- A slot that never ran does not count towards `limit`.
function setbacks.uncount(run, state)
  if not run.origin then state.count = math.max((state.count or 0) - 1, 0) end
end

function setbacks.make_good(run, state)
  for kind in pairs(FAILING) do
    if run.slot >= incidents.troubled_at(state, kind) then incidents.close(state, kind) end
  end
end

-- The task has found nothing to do. That makes good an earlier failure of this very run, and no other.
local function note_skip(run, state)
  for kind in pairs(FAILING) do
    if run.slot == incidents.troubled_at(state, kind) and run.retried then incidents.close(state, kind) end
  end
  if not incidents.is_failing(state) then state.succeeded_last, state.skipped_at = true, now end
  if not policy(state).alert_after then call('ZREM', P .. 'watched', run.schedule) end
end

-- A failure is a problem at once. Under `alert_failures` it is kept quiet until there are enough, or no slot is left.
local function note_failure(run, state)
  local incident, row = incidents.of_failure(run), (state.unheard or 0) + 1
  local was_quiet, is_new = state.unheard, not (state.open and state.open.failed)
  local goes_on = state.next or state.paused or owners.is_following(state)
  incident.quiet = (is_new or was_quiet) and row < (policy(state).alert_failures or 1) and goes_on and true or nil
  state.unheard = incident.quiet and row
  incidents.open_trouble(state, 'failed', run.slot, incident)
  if incident.quiet then
    -- Otherwise it would be told as overdue, after two of its slots.
    if not policy(state).alert_after then call('ZREM', P .. 'watched', run.schedule) end
  elseif was_quiet and not is_new then
    incident.kind, incident.row = 'failed', row
    staging.set('incidents', 'failed:' .. run.schedule, incidents.fire(incident, state))
  end
end

local function note_miss(run, state)
  local due_set = require('schedules/due_set')
  incidents.open_trouble(state, 'missed', run.slot, incidents.caused_by(run, { reason = run.reason, slots = 1 }))
  setbacks.uncount(run, state)
  if state.spare then due_set.set_next(state, state.spare) end
  if state.follow then due_set.place(state) end
end

function setbacks.note(run, state)
  local note = ({ skipped = note_skip, failed = note_failure, missed = note_miss })[run.state]
  if note then note(run, state) end
end

return setbacks
