-- What it means for a schedule that a run has not succeeded, and what makes that good.
local owners, incidents = require('core/owners'), require('monitoring/incidents')
local setbacks = {}

local FAILING = require('alert_kinds').FAILING

-- A slot that never ran does not count towards `limit`.
function setbacks.uncount(run, state)
  if not run.origin then state.count = math.max((state.count or 0) - 1, 0) end
end

-- Closes an incident, unless it has unresolved failures. No later slot will make those good, so they are not kept quiet.
function setbacks.settle(state, kind)
  if not (kind == 'failed' and (state.failures or state.dropped)) then return incidents.close(state, kind) end
  incidents.clear_trouble(state, kind)
  state.unheard = nil
  require('runs/failures').review(state)
end

local function resolve(run, state)
  if not run.unresolved then return end
  require('runs/failures').remove(run, state)
  require('runs/failures').review(state)
end

function setbacks.make_good(run, state)
  resolve(run, state)
  for kind in pairs(FAILING) do
    if run.slot >= incidents.troubled_at(state, kind) then setbacks.settle(state, kind) end
  end
end

-- The task has found nothing to do. That makes good an earlier failure of this very run, and no other.
local function note_skip(run, state)
  resolve(run, state)
  for kind in pairs(FAILING) do
    if run.slot == incidents.troubled_at(state, kind) and run.retried then setbacks.settle(state, kind) end
  end
  if not incidents.is_failing(state) then state.succeeded_last, state.skipped_at = true, now end
  if not policy(state).alert_after then call('ZREM', P .. 'watched', run.schedule) end
end

-- A failure is a problem at once. Under `alert_failures` it is kept quiet until there are enough, or no slot is left.
local function note_failure(run, state)
  local failures, row = require('runs/failures'), (state.unheard or 0) + 1
  local was_quiet, is_new = state.unheard, not (state.open and state.open.failed)
  local goes_on = state.next or state.paused or owners.is_following(state)
  state.unheard = (is_new or was_quiet) and row < (policy(state).alert_failures or 1) and goes_on and row or nil
  if run.unresolved or (policy(state).missed == 'all' and run.origin ~= 'trigger') then
    failures.add(run, state, now)
  else
    incidents.note_trouble(state, 'failed', run.slot)
  end
  failures.review(state, run, was_quiet and not state.unheard and row or nil)
  -- Otherwise it would be told as overdue, after two of its slots.
  if state.unheard and not policy(state).alert_after then call('ZREM', P .. 'watched', run.schedule) end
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
