-- How a run ends, and what that means for its schedule.
--@include records
--@include due_set
--@include history
--@include incidents
--@include locks
--@include output
--@include rq
--@include turns

-- A slot that never ran does not count towards `limit`.
local function uncount(run, state)
  if not run.origin then state.count = math.max((state.count or 0) - 1, 0) end
end

local function end_run(run, state, ending, reason)
  local id = run.schedule
  call('ZREM', P .. (run.wait == 'turn' and 'waiting:' or 'active:') .. id, run.id)
  if run.expires or run.retry_at then call('ZREM', P .. 'timers', run.id) end
  run.state, run.reason = ending, reason
  run.wait, run.expires, run.retry_at, run.stop, run.final = nil, nil, nil, nil, nil
  state.succeeded_last = ending == STATE.succeeded or nil
  if state.removed then
    -- Nobody is told, and nothing is watched.
  elseif ending == STATE.succeeded then
    state.success, state.fresh = math.max(state.success or 0, run.slot), now
    if state.open then
      for _, kind in ipairs(SHARED.FAILING_KINDS) do close_incident(id, state, kind) end
    end
    watch_afresh(id, state)
  elseif ending == STATE.failed then
    local try = run.tries[#run.tries]
    open_incident(id, state, KIND.failed,
      { run = run.id, reason = reason, error = try.error, exit_code = try.exit_code, log_tail = output_tail(run) })
  elseif ending == STATE.missed then
    open_incident(id, state, KIND.missed, { run = run.id, reason = reason, slots = 1 })
    uncount(run, state)
    if state.spare then set_next(id, state, state.spare.at, state.spare.due) end
  end
  note_latest(run, state)
  add_to_history(run, state)
end

-- Ends a run that no worker holds.
local function end_waiting_run(run, state, ending, reason)
  if run.wait == 'lock' then
    call('LREM', line_of(policy(run).lock), 1, run.id)
  elseif run.state == STATE.queued and not run.wait then
    remove_from_queue(run)
  end
  release_lock(run)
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
