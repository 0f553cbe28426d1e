-- How a schedule's run begins: it is made, and the overlap policy lets it in, has it wait or skips it.
local records, turns = require('core/records'), require('runs/turns')
local activity = require('runs/activity')
local admission = {}

-- `run` has its id and slot, and any more fields that it is to have.
function admission.make(run, state)
  run.schedule, run.rev, run.policy = state.schedule, state.rev, state.policy
  state.users = (state.users or 0) + 1
  records.save_run(run)
end

-- A schedule that is removed and made again can meet a slot whose run is still on record.
function admission.unused_id(id, state, slot)
  local find = slot > (state.success or 0) and records.run or require('history/history').find
  while find(id) do id = id .. 'x' end
  return id
end

-- The run that keeps a new one out under this policy, if any does. Those that a pause holds keep out no trigger.
local function in_the_way(run, state, overlap)
  local waiting = not run.unheld and turns.oldest(state, 'waiting')
  if overlap == 'skip' then return turns.oldest(state, 'active') or waiting end
  if overlap == 'queue' then return waiting end
end

-- When too many wait, the oldest gives way.
local function trim_backlog(state)
  if turns.room(state) >= 0 then return end
  local run = turns.oldest(state, 'waiting')
  local reason = 'more than ' .. SHARED.MOST_WAITING .. ' runs were waiting'
  if run.unresolved then return require('runs/cancelling').end_waiting(run, state, 'cancelled', reason) end
  require('queue/placement').leave(run)
  require('runs/crowding').miss(run, state, reason)
end

-- Answers the new run, or the entry that records the skip. `overlap` may also be 'all': wait, never skip.
function admission.admit(run, state, overlap)
  local crowded = overlap ~= 'allow' and activity.is_busy(state) and (not run.unheld or turns.oldest(state, 'active'))
  local other = crowded and in_the_way(run, state, overlap)
  if other and not require('runs/crowding').makes_way(other, run, state) then
    return require('runs/crowding').skip(run, state, other)
  end
  run.id = admission.unused_id(run.id, state, run.slot)
  admission.make(run, state)
  if run.due == run.slot then run.due = nil end
  if not run.origin then
    state.count = (state.count or 0) + 1
    if state.skips then require('runs/crowding').count_slot(state) end
    if policy(state).deadline then
      run.expires = (run.due or run.slot) + policy(state).deadline
      require('queue/timers').set('deadline ' .. run.id, run.expires + 1)
    end
  end
  if other then
    require('runs/crowding').take_place_of(other, run, state)
  elseif crowded then
    if overlap == 'replace' then require('runs/cancelling').cancel_all(state, 'replaced by run ' .. run.id, 'stop', true) end
    turns.wait(run)
    trim_backlog(state)
    turns.give_next(state)
  else
    turns.let_in(run)
  end
  activity.note_latest(run, state)
  return run
end

return admission
