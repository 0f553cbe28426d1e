-- A run that has yet to end is in its schedule's `waiting` set until its turn comes, and then in `active`.
--@include gathering
--@include staging
--@include records
--@include lines

-- Schedules that are known to have no run in either set.
local idle = {}

-- One command can tell that of a whole batch, as it usually is.
local function find_idle(ids)
  local keys, found = {}, {}
  for index, id in ipairs(ids) do keys[2 * index - 1], keys[2 * index], found[id] = P .. 'active:' .. id, P .. 'waiting:' .. id, true end
  if ids[2] and call('EXISTS', unpack(keys)) == 0 then idle = found end
end

local function is_busy(id)
  return not idle[id] and call('EXISTS', P .. 'active:' .. id, P .. 'waiting:' .. id) > 0
end

local function overlap_of(state)
  return policy(state).overlap or DEFAULT.overlap
end

-- The oldest run in a schedule's set. An id with no active run is dropped, or it would block the schedule for good.
local function oldest_in(set, id)
  while true do
    local first = call('ZRANGE', P .. set .. ':' .. id, 0, 0)[1]
    if not first then return nil end
    local run = load_run(first)
    if run and is_active(run) then return run end
    call('ZREM', P .. set .. ':' .. id, first)
  end
end

local function enqueue_run(run)
  idle[run.schedule] = nil
  call('ZADD', P .. 'active:' .. run.schedule, run.slot, run.id)
  if not (run.released and (run.due or 0) > now) then return queue_run(run) end
  set_wait(run, 'time') -- a follower's jitter
  call('ZADD', P .. 'timers', run.due, run.id)
  wake_for(run.due)
end

local function wait_for_turn(run)
  idle[run.schedule] = nil
  run.state, run.wait = STATE.queued, 'turn'
  save_run(run)
  call('ZADD', P .. 'waiting:' .. run.schedule, run.slot, run.id)
end

local function give_next_turn(id, state)
  for _ = 1, 100 do
    local run = oldest_in('waiting', id)
    if not run or (overlap_of(state) ~= 'allow' and oldest_in('active', id)) then return end
    call('ZREM', P .. 'waiting:' .. id, run.id)
    if run.wait == 'turn' then enqueue_run(run) end
  end
end

-- For runs that must not be dropped and must not overlap either.
local function enqueue_in_turn(run, state)
  if overlap_of(state) == 'allow' then return enqueue_run(run) end
  wait_for_turn(run)
  give_next_turn(run.schedule, state)
end

-- How many more runs may wait their turn.
local function room_to_wait(id, state)
  if overlap_of(state) == 'allow' then return math.huge end
  return SHARED.MOST_WAITING - call('ZCARD', P .. 'waiting:' .. id)
end

-- Called when a run has ended or the slots have changed: the next run gets its turn, or else a schedule that has
-- nothing left to do is wound up.
local function review_schedule(id, state)
  if is_task(id) then return end
  if is_busy(id) then return give_next_turn(id, state) end
  if state.removed then
    if not call('ZSCORE', P .. 'forget', id) then delete_state(id) end
  elseif not (state.next or is_following(state)) then
    call('ZREM', P .. 'watched', id)
    local after = policy(state).forget_after
    if after and not state.paused and state.succeeded_last then
      local time = math.max(state.fresh or state.skipped_at or now, state.skipped_at or 0) + after
      call('ZADD', P .. 'forget', time, id)
      wake_for(time)
    end
  end
end
