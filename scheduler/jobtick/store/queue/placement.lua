-- Where a run waits. Its record says so: `state` is queued, retrying or waiting, and `wait` is what keeps a queued run out
-- of its RQ queue. `place_of` turns that into a sorted set, for placing the run, withdrawing it and repairing it.
local staging, records = require('core/staging'), require('core/records')
local placement = {}

-- Whether it waits among its schedule's other runs, and is not in the `active` set.
local function is_in_turn(run)
  return run.wait == 'turn' or run.wait == 'pause'
end
placement.is_in_turn = is_in_turn

-- The set in which a run waits, its score there, and whether that is a time at which a ticker moves it on.
-- A run that waits for the one that it replaces has no set, and neither has an external run that is ready.
local function place_of(run)
  if run.state == 'retrying' then return 'retrying', run.retry_at or now, true end
  if run.state == 'waiting' then return 'suspended', run.wakes or SHARED.NEVER, true end
  if run.state ~= 'queued' then return nil end
  local wait = run.wait
  if not wait then return not run.caller and 'queued:' .. (policy(run).queue or prefix), now end
  if wait == 'time' then return 'timers', run.due or run.slot, true end
  if is_in_turn(run) then return records.name(run, 'waiting'), run.slot end
  if wait == 'parent' then return 'descendants:' .. (run.under or ''), run.slot end
  if wait == 'lock' then return 'waiters:lock:' .. (policy(run).lock or ''), run.position end
  if wait == 'rate' then return 'waiters:rate:' .. (policy(run).rate_key or ''), run.position end
end
placement.place_of = place_of

-- A schedule's turns are bounded and shown in its history, so they are not counted.
local function count(run, change)
  if is_in_turn(run) or run.caller then return end
  local field = run.wait .. ' ' .. (policy(run).queue or prefix)
  local total = (tonumber(staging.get('waits', field)) or 0) + change
  staging.set('waits', field, total > 0 and total)
end

-- Takes a run out of its place. It has no state until the caller gives it one. With `taken`, a worker has its RQ job.
function placement.leave(run, taken)
  local key = place_of(run)
  if key then staging.write('ZREM', P .. key, run.id) end
  if run.wait then
    count(run, -1)
  elseif key and run.state == 'queued' then
    if run.crowd then call('ZREM', P .. 'isolated:' .. (policy(run).queue or prefix), run.id) end
    if not taken then require('queue/rq').remove(run) end
  end
  run.state, run.wait, run.retry_at, run.wakes = nil, nil, nil, nil
end

-- Puts a run that has no place into one. With no `wait`, a queued run goes to its RQ queue.
function placement.enter(run, state, wait, to_front)
  run.state, run.wait = state, wait
  records.save_run(run)
  local key, score, timed = place_of(run)
  if key then staging.write('ZADD', P .. key, score, run.id) end
  if timed then require('queue/timers').wake_for(score) end
  if wait then
    count(run, 1)
  elseif key and state == 'queued' then
    require('queue/rq').push(run, to_front)
  end
end

-- Sends a run on from wherever it waited. One whose only limit is a single permit finds out about that when a worker
-- takes it. Others with limits wait for those first, so that they never enter the RQ queue only to be turned away.
function placement.send(run, to_front)
  if (run.schedule or run.under) and placement.is_held(run, records.owner(run)) then return placement.hold(run) end
  if run.state then placement.leave(run) end
  -- After a loss of data, an attempt of which there is no record may still be running. See losses/loss.lua.
  if fenced and tonumber(fenced) > now and require('runs/leases').is_fenced(run) then
    run.due = tonumber(fenced)
    return placement.enter(run, 'queued', 'time')
  end
  if policy(run).lock_size or policy(run).rate_key then return require('queue/limits').send(run) end
  placement.enter(run, 'queued', nil, to_front)
end

-- The same, once its time has come.
function placement.send_when_due(run)
  if (run.due or run.slot) <= now then return placement.send(run) end
  placement.leave(run)
  placement.enter(run, 'queued', 'time')
end

-- Takes a waiting run out of its place, with all that has been reserved for it.
function placement.withdraw(run)
  if run.lacking then require('queue/lacking').unlist(run) end
  if policy(run).lock or policy(run).rate_key then require('queue/limits').release(run) end
  placement.leave(run)
  run.position, run.since = nil, nil
end

function placement.is_held(run, owner)
  if run.under then return require('steps/pauses').holds(run) end
  return owner.paused and not run.unheld
end

-- Has a run of a paused schedule, or a descendant, wait for the end of the pause. It keeps nothing that was reserved for it.
function placement.hold(run)
  placement.withdraw(run)
  if run.under then return placement.enter(run, 'queued', 'parent') end
  call('ZREM', records.key(run, 'active'), run.id)
  placement.enter(run, 'queued', 'pause')
end

-- Gives a new run the place of one that is in its RQ queue, where nothing else would decide that place.
function placement.hand_over(old, new)
  local key, rules = place_of(old), policy(new)
  if rules.queue ~= policy(old).queue or rules.lock_size or rules.rate_key or old.crowd or records.owner(new).paused then
    placement.withdraw(old)
    return placement.send(new)
  end
  if policy(old).lock or policy(old).rate_key then require('queue/limits').release(old) end
  call('ZADD', P .. key, call('ZSCORE', P .. key, old.id) or now, new.id)
  placement.leave(old, true)
  new.state = 'queued'
  require('queue/rq').pass_job(old, new)
end

return placement
