-- How a run begins: it is made, and its schedule's overlap policy lets it in, parks it or skips it.
--@include endings

local MAX_WAITING = 1000

local function new_run(id, state, name, slot, origin)
  state.users = (state.users or 0) + 1
  return { id = name, schedule = id, rev = state.rev, policy = state.policy, slot = slot, origin = origin }
end

local function park(run)
  run.state, run.wait = 'queued', 'turn'
  call('ZADD', P .. 'waiting:' .. run.schedule, run.slot, run.id)
  save_run(run)
end

-- For runs that must not be dropped and must not overlap either.
local function release_in_turn(run, state)
  if policy(state).overlap == 'allow' then return release(run) end
  park(run)
  next_in_turn(run.schedule, state)
end

-- The run that keeps a new one out under this policy, if any does.
local function in_the_way(id, overlap)
  if overlap == 'skip' then return oldest('active', id) or oldest('waiting', id) end
  if overlap == 'queue' then return oldest('waiting', id) end
end

-- When too many wait, the oldest gives way. Such runs share entries, as slots that were never runs do.
local function trim_backlog(id, state)
  if call('ZCARD', P .. 'waiting:' .. id) <= MAX_WAITING then return end
  local run = oldest('waiting', id)
  call('ZREM', P .. 'waiting:' .. id, run.id)
  call('ZREM', P .. 'timers', run.id)
  if not run.origin then state.count = math.max((state.count or 0) - 1, 0) end
  delete_run(run, state)
  local reason = 'more than ' .. MAX_WAITING .. ' runs were waiting'
  record_gap(id, state, 'missed', { first = run.slot, last = run.slot, slots = 1, reason = reason })
end

-- Answers the new run, or the entry that records the skip. `overlap` may also be 'all': wait, never skip.
local function admit(id, state, name, slot, due, overlap, origin)
  local crowded = overlap ~= 'allow' and busy(id)
  local other = crowded and in_the_way(id, overlap)
  if other then
    local reason = 'run ' .. other.id .. ' was still ' .. (other.wait and 'waiting' or other.state)
    return record_gap(id, state, 'skipped', { first = slot, last = slot, slots = 1, reason = reason }, origin)
  end
  local run = new_run(id, state, unused(name), slot, origin)
  if due ~= slot then run.due = due end
  if not origin then
    state.count = (state.count or 0) + 1
    if policy(state).deadline then
      run.expires = due + policy(state).deadline
      call('ZADD', P .. 'timers', run.expires + 1, run.id)
    end
  end
  if crowded then
    if overlap == 'replace' then halt(id, state, 'replaced by run ' .. run.id, 'stop') end
    park(run)
    trim_backlog(id, state)
    next_in_turn(id, state)
  else
    release(run)
  end
  note_latest(run, state)
  return run
end
