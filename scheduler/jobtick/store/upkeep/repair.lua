-- Makes the indexes agree with the records, so that every active run has a holder, a place or a timer, and every
-- ended one is in its history.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local placement, turns = require('queue/placement'), require('runs/turns')
local activity = require('runs/activity')
local history = require('history/history')
local repair = {}

local repaired = false
-- So many lines are looked at in one script, beside those that have lost a run.
local lines_left, mended = 10, {}

-- Adds a member that a sorted set lacks.
local function ensure(key, score, member)
  if call('ZADD', key, 'NX', score, member) == 1 then repaired = true end
end

local function ensure_if(wanted, key, score, member)
  if wanted then ensure(key, score, member) else call('ZREM', key, member) end
end

local function ensure_holder(run)
  local holder = run.tries[#run.tries].worker
  if select(2, require('runs/leases').work_in(holder, run.lane or 0)) == run then
    ensure(P .. 'leases', now + (run.lease or SHARED.LEASE), holder)
    if policy(run).max_duration or run.slow then ensure(P .. 'limited', require('monitoring/durations').slow_at(run), run.id) end
  else
    require('runs/orphans').finish_attempt(run, { result = 'lost', error = 'No worker held the attempt: its end was not recorded.' })
    repaired = true
  end
end

local function ensure_in_line(run, suspect)
  local line, key, score = require('queue/lines').line_of(run), placement.place_of(run)
  local was_missing = call('ZADD', P .. key, 'NX', score, run.id) == 1
  if not (suspect or was_missing) and (mended[line] or lines_left <= 0) then return end
  lines_left, mended[line] = lines_left - 1, true
  repaired = require('upkeep/lines').mend(line, suspect) or was_missing or repaired
end

-- A backoff that began while Redis's clock was fast starts again.
local function restart_backoff(run)
  local try = run.tries[#run.tries]
  if not (run.retry_at and (try.finished or 0) > now + SHARED.CLOCK_STEP) then return end
  run.retry_at, try.finished = now + run.retry_at - try.finished, now
  call('ZREM', P .. 'retrying', run.id)
  records.save_run(run)
end

local function is_timed_while_gathering(run)
  return run.state == 'waiting' and policy(run).max_duration and run.steps[run.step].kind == 'gather'
end

-- Puts an active run into each index that lacks it, but for its line.
function repair.index_active(run)
  if not placement.is_in_turn(run) then ensure(records.key(run, 'active'), run.slot, run.id) end
  if run.schedule and call('ZADD', P .. 'busy', 'GT', run.slot, run.schedule) == 1 then repaired = true end
  if run.expires then ensure(P .. 'timers', run.expires + 1, 'deadline ' .. run.id) end
  if run.caller and run.state ~= 'running' then ensure(P .. 'leases', now + SHARED.LEASE, 'exec ' .. run.id) end
  if is_timed_while_gathering(run) then ensure(P .. 'limited', require('monitoring/durations').slow_at(run), run.id) end
  local key, score = placement.place_of(run)
  if run.state == 'waiting' and tonumber(call('ZSCORE', P .. key, run.id)) ~= score then call('ZREM', P .. key, run.id) end
  if key and not require('queue/lines').line_of(run) then ensure(P .. key, score, run.id) end
end

-- Also moves the run on, if what it waits for is gone. Answers whether anything was wrong.
function repair.active_run(run, suspect)
  repaired = false
  if run.state == 'retrying' then restart_backoff(run) end
  repair.index_active(run)
  if run.state == 'running' then
    ensure_holder(run)
  elseif run.state == 'waiting' then
    repaired = require('steps/suspension').repair(run) or repaired
  elseif run.wait == 'parent' and not placement.is_held(run) then
    require('steps/pauses').send_on(run)
  elseif run.wait == 'key' and not SHARED.ACTIVE[(records.run(run.predecessor) or NONE).state or ''] then
    require('runs/enqueued').release_successor(run)
    repaired = true
  elseif placement.is_in_turn(run) then
    call('ZREM', records.key(run, 'active'), run.id)
    turns.give_next(records.owner(run))
    repaired = repaired or not placement.is_in_turn(run)
  elseif run.isolated then
    require('queue/tickets').watch(policy(run).queue or prefix)
  elseif require('queue/lines').line_of(run) then
    ensure_in_line(run, suspect)
  end
  return repaired
end

function repair.index_ended(run)
  history.index(run)
  if run.unresolved then return require('history/unresolved').index(run) end
  if run.kept_until then
    call('ZADD', history.key(run, 'expiry', run.state), run.kept_until, run.id)
    require('history/aging').look_at(run, run.state, run.kept_until)
  else
    ensure(history.key(run, 'counted', run.state), run.ended, run.id)
  end
  if run.printed and run.size then require('history/room').note_output(run) end
end

local function remove_from_history(run, outline)
  local id = outline.id
  for _, ending in ipairs(SHARED.ENDINGS) do
    local own = run.state == ending
    call('ZREM', history.key(outline, 'history', ending), id)
    call('ZREM', history.key(outline, 'expiry', ending), id)
    call('ZREM', P .. 'timeline:' .. ending, id)
    if not own or run.kept_until or run.unresolved then call('ZREM', history.key(outline, 'counted', ending), id) end
  end
  if outline.task then call('ZREM', require('history/room').printed_key(outline), id) end
  call('ZREM', require('history/unresolved').detailed_key(outline), id)
  ensure_if(run.unresolved, require('runs/failures').key(outline), run.ended or now, id)
end

-- Takes a run out of every place where it could be, but for the one that its record gives it.
local function remove_from_places(run, outline)
  local id, own = outline.id, placement.place_of(run)
  local places = { { state = 'retrying' }, { state = 'waiting' }, { state = 'queued' }, { state = 'queued', isolated = true } }
  for _, wait in ipairs(SHARED.WAITS) do table.insert(places, { state = 'queued', wait = wait }) end
  for _, place in ipairs(places) do
    local key, line = placement.place_of(setmetatable(place, { __index = { schedule = outline.schedule, task = outline.task,
      under = outline.under, caller = outline.caller, policy = outline.policy } })), require('queue/lines').line_of(place)
    if key and key ~= own and call('ZREM', P .. key, id) == 1 and line then require('upkeep/lines').mend(line, true) end
  end
  if not SHARED.ACTIVE[run.state or ''] then call('ZREM', records.key(outline, 'active'), id) end
  if not run.expires then call('ZREM', P .. 'timers', 'deadline ' .. id) end
  if run.state ~= 'running' and not is_timed_while_gathering(run) then call('ZREM', P .. 'limited', id) end
end

-- For a run that a failed script was working on. `outline` is the run as that script had it, and `run` its record, if
-- it has one. Answers whether it is active and was out of place.
function repair.suspect_run(run, outline)
  remove_from_places(run or NONE, outline)
  remove_from_history(run or NONE, outline)
  if not run then return false end
  local defined = run.schedule and staging.get('definitions', run.schedule)
  if run.schedule and not defined and SHARED.ACTIVE[run.state] and run.state ~= 'running' and not run.stop then
    -- The removal of its schedule could not find it.
    require('runs/cancelling').cancel(run, 'the schedule was removed')
    return true
  end
  if SHARED.ACTIVE[run.state] then return repair.active_run(run, true) end
  if defined or owners.find(run) then
    repair.index_ended(run)
  else
    call('ZREM', history.key(run, 'counted', run.state), run.id)
    require('history/deletion').delete(run, records.owner(run))
  end
end

local function repair_schedule(id, state)
  local due_set, newest = require('schedules/due_set'), require('history/unpacking').entries(id)[1]
  if newest then call('ZADD', P .. 'packed', newest[1], id) else call('ZREM', P .. 'packed', id) end
  if not state then call('ZREM', P .. 'busy', id) end
  if not staging.get('definitions', id) then
    if not state or state.removed then
      call('ZREM', P .. 'due', id)
      call('ZREM', P .. 'watched', id)
    end
    if state and state.removed then ensure(P .. 'forget', now, id) end
  elseif state then
    due_set.place(state)
    require('schedules/tags').index(state)
    require('schedules/calendars').index(state)
    require('schedules/pauses').set_timer(state)
    require('schedules/overrides').index(state)
    if state.group then call('SADD', P .. 'group:' .. state.group, id) end
    if policy(state).alert_after then due_set.watch_afresh(state) end
  end
  if state then activity.review(state) end
end

function repair.owner(of)
  local owner = owners.find(of)
  ensure_if(owner and require('monitoring/incidents').is_failing(owner), P .. 'failing', now, owners.label(of))
  if of.task then ensure_if(owner, P .. 'tasks', 0, of.task) else repair_schedule(of.schedule, owner) end
end

return repair
