-- A new run that its schedule's earlier run keeps out.
local gaps, incidents = require('history/gaps'), require('monitoring/incidents')
local crowding = {}

-- So many of the last ten slots are too many to have skipped.
local TOO_MANY = 4

-- `skips` has a bit for each of the last ten slots. A schedule that has chosen its `overlap` has none.
function crowding.count_slot(state, skipped_for)
  local skips, count = policy(state).overlap and 0 or (state.skips or 0) * 2 % 1024 + (skipped_for and 1 or 0), 0
  state.skips = skips > 0 and skips or nil
  for place = 0, 9 do count = count + math.floor(skips / 2 ^ place) % 2 end
  if count < TOO_MANY then
    incidents.close(state, 'skipping')
  elseif skipped_for then
    incidents.open(state, 'skipping', incidents.caused_by(skipped_for, { slots = count }))
  end
end

-- Or was until lately, so that the workers have yet to catch up.
local function is_held_by_a_pause(run)
  if run.state == 'running' then return false end
  if paused and require('queue/pauses').holding(run) then return true end
  local line = require('queue/lines').line_of(run)
  local resumed = line and math.max(line.resumed or 0, require('queue/lines').queue(line.queue).resumed or 0)
  return resumed and resumed >= run.slot and resumed > now - SHARED.LATE
end

-- Answers the entry that records it.
function crowding.skip(run, state, other)
  local wait = require('queue/status').wait_of(other)
  local is_held = is_held_by_a_pause(other)
  if not (run.origin or is_held) then crowding.count_slot(state, other) end
  local doing = (is_held or wait == 'pause') and 'held by a pause' or wait and 'waiting' or other.state
  return gaps.record_slot(state, 'skipped', run.slot, 'run ' .. other.id .. ' was still ' .. doing, run.origin)
end

-- Records a run that has left its place, and has never started, as a missed slot. Such runs share entries.
function crowding.miss(run, state, reason)
  if run.expires then require('queue/timers').clear('deadline ' .. run.id) end
  require('runs/setbacks').uncount(run, state)
  run.state, run.reason = 'missed', reason
  if run.awaited then require('runs/results').tell_waiters(run) end
  require('history/deletion').delete(run, state)
  gaps.record_missed(state, { first = run.slot, last = run.slot, slots = 1, reason = reason, follows_on = run.stands_in })
end

-- Whether a slot's run makes way for a later slot's: all that it lacks is a worker, and the later one is worth more.
function crowding.makes_way(other, run, state)
  return other.state == 'queued' and not (other.tries or other.origin or other.caller or run.origin)
    and not (require('queue/status').wait_of(other) or is_held_by_a_pause(other))
    and call('ZCARD', require('core/records').key(state, 'active')) == 1 and not require('runs/turns').oldest(state, 'waiting')
end

-- For a run that has been made and has no place yet.
function crowding.take_place_of(other, run, state)
  call('ZREM', require('core/records').key(state, 'active'), other.id)
  run.stands_in = true
  require('runs/turns').activate(run)
  local placement = require('queue/placement')
  placement.send(run, placement.position_of(other))
  placement.withdraw(other)
  crowding.miss(other, state, 'no worker took it before the next slot')
end

return crowding
