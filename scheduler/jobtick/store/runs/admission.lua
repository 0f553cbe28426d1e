-- How a run begins: it is made, and its schedule's overlap policy lets it in, has it wait or skips it.
--@include records
--@include deletion
--@include endings
--@include history
--@include results
--@include turns

local function new_run(id, state, name, slot, origin)
  local run = { id = name, schedule = id, rev = state.rev, policy = state.policy, slot = slot, origin = origin }
  state.users = (state.users or 0) + 1
  save_run(run)
  return run
end

-- The run that keeps a new one out under this policy, if any does.
local function in_the_way(id, overlap)
  if overlap == 'skip' then return oldest_in('active', id) or oldest_in('waiting', id) end
  if overlap == 'queue' then return oldest_in('waiting', id) end
end

-- When too many wait, the oldest gives way. Such runs share entries, as slots that were never runs do.
local function trim_backlog(id, state)
  if room_to_wait(id, state) >= 0 then return end
  local run = oldest_in('waiting', id)
  call('ZREM', P .. 'waiting:' .. id, run.id)
  call('ZREM', P .. 'timers', run.id)
  uncount(run, state)
  local reason = 'more than ' .. SHARED.MOST_WAITING .. ' runs were waiting'
  run.state, run.reason, run.wait = STATE.missed, reason, nil
  if run.awaited then tell_waiters(run) end
  delete_run(run, state)
  record_gap(id, state, STATE.missed, { first = run.slot, last = run.slot, slots = 1, reason = reason })
end

-- Answers the new run, or the entry that records the skip. `overlap` may also be 'all': wait, never skip.
-- `fields` are any more that the run is to have.
local function admit(id, state, name, slot, due, overlap, origin, fields)
  local crowded = overlap ~= 'allow' and is_busy(id)
  local other = crowded and in_the_way(id, overlap)
  if other then
    local reason = 'run ' .. other.id .. ' was still ' .. (other.wait and 'waiting' or other.state)
    return record_gap(id, state, STATE.skipped, { first = slot, last = slot, slots = 1, reason = reason }, origin)
  end
  local run = new_run(id, state, unused_id(name, slot > (state.success or 0)), slot, origin)
  for field, value in pairs(fields or NO_POLICY) do run[field] = value end
  if due ~= slot then run.due = due end
  if not origin then
    state.count = (state.count or 0) + 1
    if policy(state).deadline then
      run.expires = due + policy(state).deadline
      call('ZADD', P .. 'timers', run.expires + 1, run.id)
    end
  end
  if crowded then
    if overlap == 'replace' then cancel_runs(id, state, 'replaced by run ' .. run.id, 'stop') end
    wait_for_turn(run)
    trim_backlog(id, state)
    give_next_turn(id, state)
  else
    enqueue_run(run)
  end
  note_latest(run, state)
  return run
end
