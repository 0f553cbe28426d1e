-- Applies updates, pauses and resumes that the client planned from a state it read.
-- Takes:   by; changes, each with id, `seen` (rev, next, paused, ends) and any of: definition, policy, tags and follow; paused;
--          pause (empty for none); `action` and `diff`, for the audit; `move` (the new next and due; empty for no slot); `gap` (overdue slots to record as skipped);
--          `alarm` (why that is also a miss);
--          `afresh` (start the wait for a success again).
--          `defer_tickers` keeps tickers off a schedule that moves faster than this client's round trip.
--          A sync may give its group and generation, and is then answered `stale` if that is outdated.
-- Answers: for each, 'changed', the next slot and whether it has `more` runs to cancel; or 'conflict' if the state is
--          no longer the one seen. It leaves the last ones out if the first had many runs to cancel
--@include transaction
--@include staging
--@include records
--@include audit
--@include definitions
--@include due_set
--@include endings
--@include followers
--@include history
--@include incidents
--@include pauses
--@include sync_turns
--@include tags
--@include turns

local cancelled = 0

local function replace_definition(id, state, change)
  retire_current(id, state)
  stage('definitions', id, change.definition)
  stage('broken', id, false)
  count_on_queue(id, state, -1)
  state.rev, state.policy = new_revision(), change.policy
  state.claimed = policy(state).external and (state.claimed or state.last_at) or nil
  count_on_queue(id, state, 1)
  set_tags(id, state, change.tags)
  if state.follow or change.follow then set_follow(id, state, change.follow) end
end

local function apply(id, state, change)
  local alert_after = policy(state).alert_after
  if state.next and state.last == STATE.succeeded and not is_failing(state) then state.succeeded_last = true end
  if change.definition then replace_definition(id, state, change) end
  local entry = change.gap and record_gap(id, state, STATE.skipped, change.gap)
  if entry and change.alarm then open_trouble(id, state, KIND.missed, entry.slot, { run = entry.id, reason = change.alarm, slots = 1 }) end
  if change.paused ~= nil then state.paused = change.paused or nil end
  if change.paused == false and policy(state).external then state.claimed = now end
  if change.pause then set_pause(id, state, change.pause) end
  if change.action then audit(change.action, id, change.diff) end
  if change.move and not state.next then state.fresh = now end
  local slot = change.move or state.spare or { at = state.next, due = state.due or state.next, nominal = state.nominal }
  set_next(id, state, slot.at, slot.due, slot.nominal)
  if change.afresh or alert_after ~= policy(state).alert_after then watch_afresh(id, state) end
  call('ZREM', P .. 'forget', id)
  local more, ids = false, NO_POLICY
  if change.paused then more, ids = cancel_runs(id, state, 'the schedule was paused', 'final') end
  cancelled = cancelled + #ids
  review_schedule(id, state)
  return { status = 'changed', next = state.next, more = more }
end

return transact(function()
  if request.generation and is_outdated() then return { stale = true } end
  local results, first = {}, request.changes[1]
  if not first.definition then go_on_when_full() end
  for index, change in ipairs(request.changes) do
    if cancelled >= 100 then break end
    local id, seen = change.id, change.seen
    local state = load_schedule(id)
    if state and state.rev == seen.rev and state.paused == seen.paused and end_of_pause(state) == seen.ends
      and (not change.move or state.next == seen.next) then
      results[index] = apply(id, state, change)
    else
      if state and state.next and request.defer_tickers then call('ZADD', P .. 'due', 'GT', now + 2000, id) end
      results[index] = { status = 'conflict' }
    end
  end
  return { results = results }
end)
