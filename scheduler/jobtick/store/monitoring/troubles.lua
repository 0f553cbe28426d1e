-- Reads the trouble that consists in a schedule's lateness: it is overdue, no ticker has seen its slot, or a run is slow.
--@include records

-- Slots that no ticker has looked at are not watched yet. None can be overdue in under a minute.
local UNTICKED = now - 60000

local function overdue_entry(id)
  local state, run = load_state(id) or NO_POLICY, load_run(call('ZRANGE', P .. 'active:' .. id, 0, 0)[1])
  return { id = id, run = run and run.id, state = run and run.state, success = state.success,
    alert_after = policy(state).alert_after, since = tonumber(call('ZSCORE', P .. 'watched', id)) }
end

local function unticked_entry(id)
  local state, definition = load_state(id) or NO_POLICY, call('HGET', P .. 'definitions', id) or ''
  return { id = id, created = state.created, next = state.next, due = state.due, success = state.success,
    alert_after = policy(state).alert_after, timing = string.match(definition, '^[^\n]*') }
end

local function slow_entry(id)
  local run = load_run(id)
  if not (run and run.state == STATE.running and load_schedule(run.schedule)) then return false end
  return { id = run.schedule, run = id, worker = run.tries[#run.tries].worker, limit = policy(run).max_duration }
end

-- Each list's sorted set, the score up to which a member is in trouble, and what is read of it.
local function trouble_lists()
  return { overdue = { 'watched', now, overdue_entry }, unticked = { 'due', UNTICKED, unticked_entry },
    slow = { 'limited', now, slow_entry } }
end
