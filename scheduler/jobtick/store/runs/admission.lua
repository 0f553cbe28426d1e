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

-- The run that keeps a new one out under this policy, if any does.
local function in_the_way(state, overlap)
  if overlap == 'skip' then return turns.oldest(state, 'active') or turns.oldest(state, 'waiting') end
  if overlap == 'queue' then return turns.oldest(state, 'waiting') end
end

-- When too many wait, the oldest gives way. Such runs share entries, as slots that were never runs do.
local function trim_backlog(state)
  if turns.room(state) >= 0 then return end
  local run, reason = turns.oldest(state, 'waiting'), 'more than ' .. SHARED.MOST_WAITING .. ' runs were waiting'
  require('queue/placement').leave(run)
  require('queue/timers').clear('deadline ' .. run.id)
  require('runs/setbacks').uncount(run, state)
  run.state, run.reason = 'missed', reason
  if run.awaited then require('runs/results').tell_waiters(run) end
  require('history/deletion').delete(run, state)
  require('history/gaps').record_slot(state, 'missed', run.slot, reason)
end

-- Answers the new run, or the entry that records the skip. `overlap` may also be 'all': wait, never skip.
function admission.admit(run, state, overlap)
  local crowded = overlap ~= 'allow' and activity.is_busy(state)
  local other = crowded and in_the_way(state, overlap)
  if other then
    local reason = 'run ' .. other.id .. ' was still ' .. (other.wait and 'waiting' or other.state)
    return require('history/gaps').record_slot(state, 'skipped', run.slot, reason, run.origin)
  end
  run.id = admission.unused_id(run.id, state, run.slot)
  admission.make(run, state)
  if run.due == run.slot then run.due = nil end
  if not run.origin then
    state.count = (state.count or 0) + 1
    if policy(state).deadline then
      run.expires = (run.due or run.slot) + policy(state).deadline
      require('queue/timers').set('deadline ' .. run.id, run.expires + 1)
    end
  end
  if crowded then
    if overlap == 'replace' then require('runs/cancelling').cancel_all(state, 'replaced by run ' .. run.id, 'stop') end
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
