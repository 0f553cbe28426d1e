-- What the end of an enqueued run means for its task's failures, its key and its successor.
local records = require('core/records')
local enqueued = {}

-- How many of the runs that it has replaced a success resolves.
local MOST_PREDECESSORS = 1000

local function resolve_predecessors(run, task)
  local earlier = run
  for _ = 1, MOST_PREDECESSORS do
    earlier = records.run(earlier.predecessor)
    if not earlier or earlier.state == 'succeeded' then return end
    if earlier.unresolved then require('runs/failures').resolve(earlier, task, run.id) end
  end
end

function enqueued.release_successor(successor)
  if not (successor and successor.wait == 'key') then return end
  if successor.slot < now then successor.due = now end
  require('queue/placement').send_when_due(successor)
end

-- A successor that is cancelled gives the key back to a run that is unresolved, or active: a later run could otherwise
-- start beside that one.
local function give_key_back(run)
  local keys = require('runs/keys')
  local earlier = keys.is_held_by(run) and records.run(run.predecessor)
  if not (earlier and (SHARED.ACTIVE[earlier.state] or (earlier.unresolved and not run.frees_key))) then return keys.free(run) end
  earlier.successor = nil
  keys.take(earlier)
  records.save_run(earlier)
end

function enqueued.note_ending(run, task, stopped)
  local before, failed = task.failures, run.state == 'failed' and not run.called_off
  if failed then
    require('runs/failures').add(run, task, now)
  elseif run.unresolved and not run.called_off then
    require('runs/failures').remove(run, task)
  end
  if run.predecessor and run.state == 'succeeded' then resolve_predecessors(run, task) end
  if run.frees_key or (run.key and not run.unresolved and (stopped or run.state == 'cancelled' or run.state == 'missed')) then give_key_back(run) end
  run.frees_key = nil
  if run.successor then enqueued.release_successor(records.run(run.successor)) end
  if run.state == 'missed' then
    local incidents = require('monitoring/incidents')
    incidents.open(task, 'missed', incidents.caused_by(run, { reason = run.reason, slots = 1 }))
  elseif run.state == 'succeeded' and (task.open or NONE).missed then
    require('monitoring/incidents').close(task, 'missed')
  end
  if failed or before ~= task.failures then require('runs/failures').review(task, failed and run) end
end

return enqueued
