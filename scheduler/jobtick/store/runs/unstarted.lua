-- A worker hands a run back before its code has started: the run lacks what its task declares, the worker lacks the task,
-- or a prefetched run's turn has not come. The attempt is taken off the record and its start off the rate, and its
-- permit is given back.
local records, placement = require('core/records'), require('queue/placement')
local unstarted = {}

-- Old and new workers can each declare the queue that only the other serves. After so many moves a run stays put.
local MOST_MOVES = 3

local function undo_attempt(run)
  local rules = policy(run)
  if run.logged then require('runs/output').discard(run, #run.tries) end
  local try = table.remove(run.tries)
  if not run.tries[1] then run.tries, run.logged = nil, nil end
  run.lease, run.lane, run.progress, run.expires = nil, nil, nil, try.expires
  if run.expires then require('queue/timers').set('deadline ' .. run.id, run.expires + 1) end
  if rules.max_duration then call('ZREM', P .. 'limited', run.id) end
  if rules.rate_key then
    call('LREM', P .. 'starts:' .. rules.rate_key, 1, try.started)
    require('queue/limits').recheck('rate ' .. rules.rate_key)
  end
  if rules.lock then require('queue/limits').release(run) end
end

-- The worker's own declaration holds, whichever one is published. Answers the run's new policy.
local function redeclare(run, outcome)
  local entries, name = require('declarations/entries'), outcome.task
  require('declarations/publishing')(outcome.declarations, NONE)
  if run.task and entries.own_name(name) ~= name and outcome.declarations[entries.own_name(name)] then
    name = entries.own_name(name)
    if run.task ~= name then require('declarations/renaming').move_run(run, name) end
  end
  local state = run.schedule and records.schedule(run.schedule)
  if state and state.rev == run.rev then require('declarations/updating').schedule(state, name) end
  local new = require('declarations/policies').fill(run.policy, name, outcome.declarations[name]) or {}
  if new.queue ~= policy(run).queue then
    run.moves = (run.moves or 0) + 1
    if run.moves > MOST_MOVES then new.queue = policy(run).queue end
  end
  return new
end

-- It goes to the front, so that the same worker takes it again at once if it can.
local function send_back(run, new)
  local stays = policy(run).queue == new.queue
  run.policy = next(new) and new
  placement.enter(run, 'queued', nil, stays)
end

-- Answers false if the attempt is to end as a failure after all.
function unstarted.hand_back(run, outcome)
  local activity = require('runs/activity')
  if outcome.result == 'unknown' and require('queue/lacking').has_waited_enough(run) then
    outcome.result, outcome.reason = 'permanent', 'no worker had its task for ' .. SHARED.LACKING_FOR / 60000 .. ' minutes'
    return false
  end
  local position = run.tries[#run.tries].position
  undo_attempt(run)
  local ending = run.stop or run.final or (run.successor and 'run ' .. run.successor .. ' has replaced it')
  if ending then
    require('runs/endings')(run, records.owner(run), 'cancelled', ending)
    activity.review(records.owner(run))
    return true
  elseif outcome.result == 'unstarted' then
    placement.enter(run, 'queued', nil, position or true)
  elseif outcome.result == 'unknown' then
    require('queue/lacking').leave_for_another(run, outcome.task)
  else
    run.lacking = nil
    send_back(run, redeclare(run, outcome))
  end
  activity.note_latest(run, records.owner(run))
  return true
end

return unstarted
