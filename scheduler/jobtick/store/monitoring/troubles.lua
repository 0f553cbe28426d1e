-- Reads the trouble that consists in time having passed: a schedule is overdue, no ticker has seen its slot, a run is
-- slow, or a holiday calendar is about to end.
local records = require('core/records')

-- Slots that no ticker has looked at are not watched yet. None can be overdue in under a minute.
local UNTICKED = now - 60000

local function overdue_entry(id)
  local state, run = records.state(id) or NONE, records.run(call('ZRANGE', P .. 'active:' .. id, 0, 0)[1])
  return { id = id, run = run and run.id, state = run and run.state, success = state.success,
    held = paused and state.schedule and require('queue/pauses').holding(state) and true or nil,
    alert_after = policy(state).alert_after, since = tonumber(call('ZSCORE', P .. 'watched', id)) }
end

local function unticked_entry(id)
  local state, definition = records.state(id) or NONE, call('HGET', P .. 'definitions', id) or ''
  return { id = id, created = state.created, next = state.next, due = state.due, success = state.success,
    alert_after = policy(state).alert_after, timing = string.match(definition, '^[^\n]*') }
end

local function slow_entry(id)
  local run = records.run(id)
  if not (run and SHARED.ACTIVE[run.state] and not records.owner(run).removed) then return false end
  return { id = run.schedule or run.task, enqueued = run.task and true, run = id,
    worker = run.tries[#run.tries].worker, limit = require('monitoring/durations').limit_of(run), by_default = not policy(run).max_duration }
end

local function calendar_entry(id)
  local state, definition = records.schedule(id), call('HGET', P .. 'definitions', id) or ''
  if not (state and (state.next or state.paused)) then return false end
  return { id = id, created = state.created, timing = string.match(definition, '^[^\n]*') }
end

-- For each list: its sorted set, the score up to which a member is in trouble, and what is read of it.
return {
  overdue = { key = P .. 'watched', up_to = now, read = overdue_entry },
  unticked = { key = P .. 'due', up_to = UNTICKED, read = unticked_entry },
  slow = { key = P .. 'limited', up_to = now, read = slow_entry },
  calendars = { key = P .. 'calendar_ends', up_to = now, read = calendar_entry },
}
