-- Applies updates, pauses and resumes that the client planned from a state it read. Safe to send twice.
-- Takes:   changes, each with id, `seen` (rev, next, paused) and any of: definition and policy; paused;
--          `move` (the new next and due; empty for no slot); `gap` (overdue slots to record as skipped).
--          `hold` keeps tickers off a schedule that moves faster than this client's round trip.
-- Answers: for each, 'changed' and the next slot, or 'conflict' if the state is no longer the one seen
--@include endings

local function update(id, state, change)
  local alert_after = policy(state).alert_after
  retire_current(id, state)
  call('HSET', P .. 'definitions', id, change.definition)
  call('HDEL', P .. 'broken', id)
  count_on_queue(state, -1)
  state.rev, state.policy = new_revision(), change.policy
  count_on_queue(state, 1)
  return alert_after ~= policy(state).alert_after
end

local results = {}

for index, change in ipairs(request.changes) do
  local id, seen = change.id, change.seen
  local state = load_schedule(id)
  if not state or state.rev ~= seen.rev or state.paused ~= seen.paused or (change.move and state.next ~= seen.next) then
    if state and state.next and request.hold then call('ZADD', P .. 'due', 'GT', now + 2000, id) end
    results[index] = { status = 'conflict' }
  else
    local watch_afresh = change.definition and update(id, state, change)
    if change.gap then record_gap(id, state, 'skipped', change.gap) end
    if change.paused ~= nil then state.paused = change.paused or nil end
    if change.move and not state.next then state.fresh = now end
    local slot = change.move or state.spare or { at = state.next, due = state.due or state.next }
    set_next(id, state, slot.at, slot.due)
    if watch_afresh or change.afresh then rewatch(id, state) end
    call('ZREM', P .. 'forget', id)
    local more = change.paused and halt(id, state, 'the schedule was paused', 'final')
    settle(id, state)
    results[index] = { status = 'changed', next = state.next, more = more }
  end
end

return answer({ results = results })
