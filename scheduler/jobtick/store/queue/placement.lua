-- Where a run waits. Its record says so: `state` is queued, retrying or waiting, and `wait` is what keeps a queued run out
-- of its line. `place_of` turns that into a sorted set, for placing the run, withdrawing it and repairing it.
local staging, records, lines = require('core/staging'), require('core/records'), require('queue/lines')
local placement = {}

-- Whether it waits among its schedule's other runs, and is not in the `active` set.
local function is_in_turn(run)
  return run.wait == 'turn' or run.wait == 'pause'
end
placement.is_in_turn = is_in_turn

-- The set in which a run waits, its score there, and whether that is a time at which a ticker moves it on.
-- A run that waits for the one that it replaces has no set. In a line, the score is only for a run that has lost its own.
local function place_of(run)
  if run.state == 'retrying' then return 'retrying', run.retry_at or now, true end
  if run.state == 'waiting' then return 'suspended', run.wakes or SHARED.NEVER, true end
  if run.state ~= 'queued' then return nil end
  local wait = run.wait
  if run.isolated then return 'isolated:' .. (policy(run).queue or prefix), now end
  if not wait then return 'line:' .. lines.name_of(run), math.min(run.due or run.slot or now, now) * 1000 end
  if wait == 'time' then return 'timers', run.due or run.slot, true end
  if is_in_turn(run) then return records.name(run, 'waiting'), run.slot end
  if wait == 'parent' then return 'descendants:' .. (run.under or ''), run.slot end
end
placement.place_of = place_of

-- A schedule's turns are bounded and shown in its history, so they are not counted.
local function count(run, change)
  if is_in_turn(run) or run.caller then return end
  local field = run.wait .. ' ' .. (policy(run).queue or prefix)
  local total = (tonumber(staging.get('waits', field)) or 0) + change
  staging.set('waits', field, total > 0 and total)
end

-- For a run that is to have this place again, or in another line.
function placement.position_of(run)
  return lines.line_of(run) and tonumber(call('ZSCORE', P .. place_of(run), run.id))
end

-- Takes a run out of its place. It has no state until the caller gives it one.
function placement.leave(run)
  local line = lines.line_of(run)
  local key = not line and place_of(run)
  if line then lines.remove(line, run.id) elseif key then staging.write('ZREM', P .. key, run.id) end
  if run.wait then count(run, -1) end
  run.state, run.wait, run.retry_at, run.wakes, run.isolated = nil, nil, nil, nil, nil
end

-- Puts a run that has no place into one. With no `wait`, a queued run joins its line, at the `place` that order.lua takes.
function placement.enter(run, state, wait, place)
  run.state, run.wait = state, wait
  records.save_run(run)
  if state == 'queued' and not (wait or run.isolated) then return require('queue/order').add(run, place) end
  local key, score, timed = place_of(run)
  if key then staging.write('ZADD', P .. key, score, run.id) end
  if timed then require('queue/timers').wake_for(score) end
  if wait then count(run, 1) end
end

-- Sends a run on from wherever it waited.
function placement.send(run, place)
  if (run.schedule or run.under) and placement.is_held(run, records.owner(run)) then return placement.hold(run) end
  if run.state then placement.leave(run) end
  -- After a loss of data, an attempt of which there is no record may still be running. See losses/loss.lua.
  if fenced and tonumber(fenced) > now and require('runs/leases').is_fenced(run) then
    run.due = tonumber(fenced)
    return placement.enter(run, 'queued', 'time')
  end
  place, run.ahead = place or run.ahead, nil
  placement.enter(run, 'queued', nil, place)
end

-- The same, once its time has come.
function placement.send_when_due(run)
  if (run.due or run.slot) <= now then return placement.send(run) end
  placement.leave(run)
  placement.enter(run, 'queued', 'time')
end

-- Takes a waiting run out of its place, and out of any list of those that wait for a worker that has their task.
function placement.withdraw(run)
  if run.lacking then require('queue/lacking').unlist(run) end
  placement.leave(run)
  run.ahead = nil
end

function placement.is_held(run, owner)
  if run.under then return require('steps/pauses').holds(run) end
  return owner.paused and not run.unheld
end

-- Has a run of a paused schedule, or a descendant, wait for the end of the pause.
function placement.hold(run)
  placement.withdraw(run)
  if run.under then return placement.enter(run, 'queued', 'parent') end
  call('ZREM', records.key(run, 'active'), run.id)
  placement.enter(run, 'queued', 'pause')
end

return placement
