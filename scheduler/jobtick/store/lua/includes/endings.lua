-- How a run ends, and what that means for its schedule.
-- A run that has yet to end is in its schedule's `waiting` set until its turn comes, and then in `active`.
--@include history
--@include due_set
--@include locks

local function is_active(run)
  return run.state == 'queued' or run.state == 'running' or run.state == 'retrying'
end

local function busy(id)
  return call('EXISTS', P .. 'active:' .. id, P .. 'waiting:' .. id) > 0
end

-- The oldest run in a schedule's set. An id with no record is dropped, or it would block the schedule for good.
local function oldest(set, id)
  while true do
    local first = call('ZRANGE', P .. set .. ':' .. id, 0, 0)[1]
    if not first then return nil end
    local run = load_run(first)
    if run and is_active(run) then return run end
    call('ZREM', P .. set .. ':' .. id, first)
  end
end

local function release(run)
  call('ZADD', P .. 'active:' .. run.schedule, run.slot, run.id)
  push(run)
end

local function next_in_turn(id, state)
  for _ = 1, 100 do
    local run = oldest('waiting', id)
    if not run or (policy(state).overlap ~= 'allow' and oldest('active', id)) then return end
    call('ZREM', P .. 'waiting:' .. id, run.id)
    release(run)
  end
end

-- Called when a run has ended or the slots have changed.
local function settle(id, state)
  if busy(id) then return next_in_turn(id, state) end
  if state.removed then
    if not call('ZSCORE', P .. 'forget', id) then delete_state(id) end
  elseif not state.next then
    call('ZREM', P .. 'watched', id)
    local after = policy(state).forget_after
    if after and not state.paused and state.succeeded_last then
      local time = (state.fresh or now) + after
      call('ZADD', P .. 'forget', time, id)
      wake_for(time)
    end
  end
end

local function log_tail(run)
  return run.logged and string.sub(call('HGET', P .. 'logs', run.id .. ':' .. #run.tries) or '', -2000) or nil
end

local function close(run, state, ending, reason)
  local id = run.schedule
  call('ZREM', P .. (run.wait == 'turn' and 'waiting:' or 'active:') .. id, run.id)
  if run.expires or run.retry_at then call('ZREM', P .. 'timers', run.id) end
  run.state, run.reason, run.wait, run.expires, run.retry_at, run.stop, run.final = ending, reason
  state.succeeded_last = ending == 'succeeded' or nil
  if state.removed then
    -- Nobody is told, and nothing is watched.
  elseif ending == 'succeeded' then
    state.success, state.fresh = math.max(state.success or 0, run.slot), now
    close_incident(id, state, 'failed')
    close_incident(id, state, 'missed')
    rewatch(id, state)
  elseif ending == 'failed' then
    local try = run.tries[#run.tries]
    open_incident(id, state, 'failed',
      { run = run.id, reason = reason, error = try.error, exit_code = try.exit_code, log_tail = log_tail(run) })
  elseif ending == 'missed' then
    open_incident(id, state, 'missed', { run = run.id, reason = reason, slots = 1 })
    if not run.origin then state.count = math.max((state.count or 0) - 1, 0) end
    if state.spare then set_next(id, state, state.spare.at, state.spare.due) end
  end
  note_latest(run, state)
  shelve(run, state)
end

-- Ends a run that no worker holds.
local function drop(run, state, ending, reason)
  if run.wait == 'lock' then
    call('LREM', P .. 'lock:' .. policy(run).lock, 1, run.id)
  elseif run.state == 'queued' and not run.wait then
    unpush(run)
    release_lock(run)
  end
  close(run, state, ending, reason)
end

local function miss_deadline(run)
  local state = state_of(run)
  drop(run, state, 'missed', 'it did not start before its deadline')
  settle(run.schedule, state)
end

-- Cancels a schedule's runs that wait, and sets `mark` on those that run: 'stop' has the worker stop the
-- attempt, 'final' lets it finish with no retry. Answers true if there are more than one call should take.
local function halt(id, state, reason, mark)
  local room = 200
  for _, set in ipairs({ 'waiting', 'active' }) do
    local key, passed = P .. set .. ':' .. id, 0
    repeat
      local batch = call('ZRANGE', key, passed, passed + 99)
      for _, each in ipairs(batch) do
        local run = load_run(each)
        if not (run and is_active(run)) then
          call('ZREM', key, each)
        elseif run.state == 'running' then
          run[mark], passed = reason, passed + 1
          save_run(run)
        else
          drop(run, state, 'cancelled', reason)
          room = room - 1
          if room == 0 then return true end
        end
      end
    until #batch < 100
  end
  return false
end
