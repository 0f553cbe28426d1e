-- What follows an attempt that has left its work undone, and how a run that has ended starts again.
local placement, end_run = require('queue/placement'), require('runs/endings')
local retries = {}

-- How often a run may raise `RetryAfter` at no cost.
local MOST_PUT_OFF = 100

local function backoff(run, chance)
  local rules = policy(run)
  local wait = (rules.backoff or DEFAULT.backoff) * 2 ^ (run.failures - 1)
  return math.floor(math.min(wait, rules.backoff_max or DEFAULT.backoff_max) * (1 + chance / 10))
end

-- The outcome's result, unless the run has used up the patience that it would get.
local function result_of(run, outcome)
  if outcome.evicted and run.crowd == 1 then return 'lost' end -- it was alone, with nobody else to blame
  if outcome.result ~= 'later' then return outcome.result end
  if policy(run).rate_key then require('queue/rates').hold_back(run, now + outcome.wait) end
  run.put_off = (run.put_off or 0) + 1
  if run.put_off <= MOST_PUT_OFF then return 'later' end
  run.tries[#run.tries].error = outcome.error .. ' It has done so over ' .. MOST_PUT_OFF .. ' times, so this counts as a failure.'
  return 'failed'
end

-- Answers true if the run will have another attempt.
function retries.retry_or_give_up(run, owner, outcome)
  local result = result_of(run, outcome)
  local blameless = result == 'interrupted' or result == 'later' or result == 'suspended'
  local final = run.final or (run.successor and 'run ' .. run.successor .. ' has replaced it')
  run.ahead = result == 'later' or nil -- it was ahead of those that wait
  if outcome.crowd then run.crowd = math.min(run.crowd or outcome.crowd, outcome.crowd) end
  if outcome.evicted then
    run.evictions = (run.evictions or 0) + 1
    if run.evictions >= 2 then run.crowd = 1 end
  end
  local attempts = policy(run).attempts or DEFAULT.attempts
  local spent = attempts == 1 and result == 'interrupted' and not outcome.unbegun
  if not blameless then run.failures = (run.failures or 0) + 1 end

  if run.stop or (final and blameless) then
    end_run(run, owner, 'cancelled', run.stop or final)
  elseif result == 'permanent' then
    end_run(run, owner, 'failed', outcome.reason or 'the error is permanent')
  elseif spent then
    end_run(run, owner, 'failed', 'its only attempt was interrupted, and attempts=1 allows no second start')
  elseif (run.failures or 0) >= attempts then
    end_run(run, owner, 'failed', run.failures == 1 and 'its only attempt failed' or run.failures .. ' attempts failed')
  elseif final then
    end_run(run, owner, 'failed', 'not retried, because ' .. final)
  elseif outcome.step then
    require('steps/suspension').begin(run, outcome.step)
    require('runs/activity').note_latest(run, owner)
    return true
  else
    local wait = result == 'failed' and backoff(run, outcome.chance) or outcome.wait or 0
    require('declarations/updating').refresh(run, owner)
    if wait == 0 then
      placement.send(run, result ~= 'failed')
    else
      run.retry_at = now + wait
      placement.enter(run, 'retrying')
    end
    require('runs/activity').note_latest(run, owner)
    return true
  end
end

function retries.end_backoff(run)
  placement.send(run)
  require('runs/activity').note_latest(run, require('core/records').owner(run))
end

-- For a run that has ended, and is retried by a person or for its parent.
function retries.start_afresh(run, owner)
  local turns = require('runs/turns')
  require('history/history').add_to_totals(owner, run.state, -1)
  require('history/deletion').take_out(run, owner)
  if run.state == 'missed' and run.schedule and not run.origin then run.origin = 'backfill' end
  run.state, run.ended, run.reason, run.failures, run.crowd, run.evictions = nil, nil, nil, nil, nil, nil
  run.put_off, run.resolved, run.successor, run.retried, run.due = nil, nil, nil, true, now
  run.lacking, run.moves, run.called_off = nil, nil, nil
  for _, step in ipairs(run.steps or NONE) do step.redo = step.first and true end
  require('declarations/updating').refresh(run, owner)
  if run.schedule then
    if run.origin ~= 'trigger' then require('history/unrun').remove(owner, run.slot, run.slot) end
    turns.line_up(run, owner)
  else
    if run.key then require('runs/keys').take(run) end
    run.slot = math.min(run.slot, now)
    turns.let_in(run)
  end
  require('runs/activity').note_latest(run, owner)
  if run.parent or run.watchers then require('steps/children').note(run) end
end

return retries
