-- How a run ends, and what that means for its schedule.
--@include gathering
--@include staging
--@include records
--@include callers
--@include due_set
--@include enqueued
--@include failures
--@include history
--@include incidents
--@include leases
--@include notices
--@include placing
--@include results
--@include turns
--@include unfollowed

-- A slot that never ran does not count towards `limit`.
local function uncount(run, state)
  if not run.origin then state.count = math.max((state.count or 0) - 1, 0) end
end

local function make_good(run, state)
  for _, kind in ipairs(SHARED.FAILING_KINDS) do
    if run.slot >= troubled_at(state, kind) then close_incident(run.schedule, state, kind) end
  end
end

-- The task has found nothing to do. That makes good an earlier failure of this very run, and no other.
local function note_skip(run, state)
  for _, kind in ipairs(SHARED.FAILING_KINDS) do
    if run.slot == troubled_at(state, kind) and run.retried then close_incident(run.schedule, state, kind) end
  end
  if not is_failing(state) then state.succeeded_last, state.skipped_at = true, now end
  if not policy(state).alert_after then call('ZREM', P .. 'watched', run.schedule) end
end

-- A failure is a problem at once. Under `alert_failures` it is kept quiet until there are enough, or no slot is left.
local function note_failure(run, state)
  local id, incident, field = run.schedule, failure_details(run), KIND.failed .. ':' .. run.schedule
  local was_quiet, is_new = state.unheard, not (state.open and state.open[KIND.failed])
  local row = (state.unheard or 0) + 1
  incident.quiet = (is_new or was_quiet) and row < (policy(state).alert_failures or 1) and (state.next or state.paused or is_following(state)) and true or nil
  state.unheard = incident.quiet and row
  open_trouble(id, state, KIND.failed, run.slot, incident)
  if incident.quiet then
    -- Otherwise it would be told as overdue, after two of its slots.
    if not policy(state).alert_after then call('ZREM', P .. 'watched', id) end
  elseif was_quiet and not is_new then
    incident.kind, incident.schedule, incident.row = KIND.failed, id, row
    stage('incidents', field, fire(incident, state))
  end
end

local function note_trouble(run, state)
  local id = run.schedule
  if run.state == STATE.failed then
    note_failure(run, state)
  elseif run.state == STATE.missed then
    open_trouble(id, state, KIND.missed, run.slot, cause(run, { reason = run.reason, slots = 1 }))
    uncount(run, state)
    if state.spare then set_next(id, state, state.spare.at, state.spare.due, state.spare.nominal) end
    if state.follow then place_in_due_set(id, state) end
  end
end

local function end_run(run, state, ending, reason)
  local id, stopped = run.schedule, run.stop
  local remove = run.origin == 'enqueue' and write or call -- only a task's set has many
  remove('ZREM', P .. (run.wait == 'turn' and 'waiting:' or 'active:') .. id, run.id)
  if run.expires or run.retry_at then call('ZREM', P .. 'timers', run.id) end
  local cut_short = run.pinged and (ending == STATE.cancelled or run.state ~= STATE.running)
  run.state, run.reason, run.pinged = ending, reason, nil
  run.wait, run.expires, run.retry_at, run.stop, run.final, run.ticket = nil, nil, nil, nil, nil, nil
  if cut_short then leave_ping(run, state) end
  -- Under a count of the user's own, the history may drop the run before its caller has begun to wait.
  local kept = policy(run.origin == 'enqueue' and run or state)[ending == STATE.succeeded and 'keep_succeeded' or 'keep_failed']
  if run.awaited or kept == 0 or (kept and run.origin) then tell_waiters(run) end
  if ending == STATE.succeeded and not state.removed then state.success = math.max(state.success or 0, run.slot) end
  note_latest(run, state)
  if run.origin == 'enqueue' then
    state.removed = nil -- its state was damaged, and starts afresh
    add_to_totals(id, state, ending, 1)
    return end_enqueued_run(run, state, stopped)
  end

  state.succeeded_last = nil
  if state.removed then
    -- Nobody is told, and nothing is watched.
  elseif ending == STATE.succeeded then
    if state.open then make_good(run, state) end
    state.fresh, state.succeeded_last = now, not (state.next or (state.open and is_failing(state))) or nil
    watch_afresh(id, state)
  elseif ending == STATE.skipped then
    note_skip(run, state)
  else
    note_trouble(run, state)
  end
  add_to_history(run, state)
  if state.followed and ending ~= STATE.succeeded then
    skip_followers(id, { first = run.slot, last = run.slot, slots = 1 },
      '"' .. id .. '" ' .. (ending == STATE.failed and '' or 'was ') .. ending .. ', in run ' .. run.id)
  end
end

-- Ends a run that no worker holds.
local function end_waiting_run(run, state, ending, reason)
  withdraw(run)
  if run.caller then end_lease(waiting_lease(run)) end
  end_run(run, state, ending, reason)
end

local function miss_deadline(run)
  local state = state_of(run)
  end_waiting_run(run, state, STATE.missed, 'it did not start before its deadline')
  review_schedule(run.schedule, state)
end

-- Cancels a schedule's runs that wait, and sets `mark` on those that run: 'stop' has the worker stop the
-- attempt, 'final' lets it finish with no retry.
-- Answers whether there are more than one call should take, and the ids of the runs that it dealt with.
local function cancel_runs(id, state, reason, mark)
  local room, ids = 200, {}
  for _, set in ipairs({ 'waiting', 'active' }) do
    local key, passed = P .. set .. ':' .. id, 0
    repeat
      local batch = call('ZRANGE', key, passed, passed + 99)
      for _, each in ipairs(batch) do
        local run = load_run(each)
        if run and run.state == STATE.running then
          run[mark], passed, ids[#ids + 1] = reason, passed + 1, each
          save_run(run)
        else
          call('ZREM', key, each)
          if run and is_active(run) then
            end_waiting_run(run, state, STATE.cancelled, reason)
            room, ids[#ids + 1] = room - 1, each
            if room == 0 then return true, ids end
          end
        end
      end
    until #batch < 100
  end
  return false, ids
end
