-- Removes a schedule. Its state stays as a marker while an attempt still runs, so that a schedule made again
-- under the same id cannot overlap that attempt. Until all else is cleared the id stays in `forget`, where a
-- ticker finds it if the client goes away.
--@include endings
--@include full

local function clear_history(id, state, keep_a_trace)
  local room = 200
  for _, shelf in ipairs(SHELVES) do
    for _, each in ipairs(call('RPOP', P .. shelf .. ':' .. id, room) or {}) do
      local run = load_run(each)
      if run and keep_a_trace then keep_for_a_day(run) end
      if run then delete_run(run, state) end
      room = room - 1
    end
    if room == 0 then return true end
  end
  return false
end

-- Answers true if there is more to clear.
local function remove(id, keep_a_trace)
  go_on_when_full()
  local state = load_state(id) or { rev = 0, created = now, open = { failed = true, missed = true, late = true } }
  if not state.removed then
    count_on_queue(state, -1)
    retire_current(id, state)
    for _, kind in ipairs({ 'failed', 'missed', 'late' }) do close_incident(id, state, kind) end
    if state.group then call('SREM', P .. 'group:' .. state.group, id) end
    call('HDEL', P .. 'definitions', id)
    call('HDEL', P .. 'broken', id)
    call('ZREM', P .. 'due', id)
    call('ZREM', P .. 'watched', id)
    state = { rev = 0, created = now, removed = true }
    save_state(id, state)
  end
  if clear_history(id, state, keep_a_trace) or halt(id, state, 'the schedule was removed', 'final') then
    call('ZADD', P .. 'forget', now, id)
    return true
  end
  call('ZREM', P .. 'forget', id)
  settle(id, state)
  return false
end
