-- Applies updates, pauses and resumes that the client planned from a state it read.
-- Takes:   by; changes, each with id, `seen` (rev, next, paused, ends) and any of: definition, policy, tags and follow;
--          paused, declared_paused; pause and override (empty for none); `plan`, for slots that were due;
--          `action` and `diff`, for the audit; `reverted` (why an upsert ends the override); `move` (the new next slot; empty for none);
--          `gap` (overdue slots to record as skipped); `alarm` (why that is also a miss); `afresh` (start the wait for a
--          success again); `retimed` (its past slots are now other ones).
--          `defer_tickers` keeps tickers off a schedule that moves faster than this client's round trip.
--          A sync may give its group and generation, and is then answered `stale` if that is outdated.
-- Answers: for each, 'changed' and the next slot; or 'conflict' if the state is
--          no longer the one seen. It leaves the last ones out if the first had many runs
local staging, records, incidents = require('core/staging'), require('core/records'), require('monitoring/incidents')
local definitions, due_set, pauses = require('schedules/definitions'), require('schedules/due_set'), require('schedules/pauses')

local runs_touched = 0

local function replace_definition(state, change)
  require('schedules/calendars').index({ schedule = change.id, policy = change.policy }, state.policy)
  definitions.retire_current(state)
  staging.set('definitions', change.id, change.definition)
  staging.set('broken', change.id, false)
  due_set.count_on_queue(state, -1)
  state.rev = definitions.new_revision(1)
  state.policy = require('declarations/policies').of_schedule(change.id, change.definition, change.policy)
  state.edited = math.max(now, (state.edited or state.created) + 1)
  state.claimed = policy(state).external and (state.claimed or state.last_at) or nil
  due_set.count_on_queue(state, 1)
  require('schedules/tags').set(state, change.tags)
  if state.follow or change.follow then require('schedules/followers').set_follow(state, change.follow) end
end

local function apply(state, change)
  local alert_after = policy(state).alert_after
  if state.next and state.last == 'succeeded' and not incidents.is_failing(state) then state.succeeded_last = true end
  if change.definition then replace_definition(state, change) end
  if change.override then require('schedules/overrides').set(state, change.override) end
  local entry = change.gap and require('history/gaps').record(state, 'skipped', change.gap)
  if entry and change.alarm then incidents.open_trouble(state, 'missed', entry.slot, { run = entry.id, reason = change.alarm, slots = 1 }) end
  if change.paused ~= nil then state.paused = change.paused or nil end
  if change.retimed then require('history/unrun').start_afresh(state, true) end
  if change.paused then require('history/unrun').add(state, now + 1) end
  if change.paused == false then require('history/unrun').remove(state, math.min(change.move.at or now + 1, now + 1)) end
  if change.declared_paused then state.declared_paused = 'yes' end
  if change.paused == false then state.resumed, state.claimed = now, policy(state).external and now or nil end
  if change.paused then runs_touched = runs_touched + pauses.hold_runs(state) end
  if change.plan then require('schedules/plans').apply(state, change.plan, function() runs_touched = runs_touched + 1 end) end
  if state.skips and policy(state).overlap then require('runs/crowding').count_slot(state) end
  if change.pause then pauses.set(state, change.pause) end
  if change.declared_paused or (change.pause and not change.definition) then state.steered = math.max(now, (state.steered or 0) + 1) end
  require('schedules/change_log').note(change.id)
  if change.pause or change.override then require('schedules/change_log').hurry() end
  if change.action then require('monitoring/audit').add(change.action, state, change.diff) end
  if change.reverted then
    local by = { actor = request.by.actor, call = redis.sha1hex(request.by.call .. change.reverted), reason = change.reverted }
    require('monitoring/audit').add('reverted', state, nil, nil, by)
  end
  if change.declared_paused and change.pause then require('monitoring/audit').add('paused', state) end
  if change.move and not state.next then state.fresh = now end
  due_set.set_next(state, change.move or state.spare or { at = state.next, due = state.due or state.next, nominal = state.nominal })
  -- Otherwise each change of timing would hide a hung run anew.
  local still_awaited = change.afresh and not alert_after and state.next and require('runs/activity').is_busy(state)
  if (change.afresh and not still_awaited) or alert_after ~= policy(state).alert_after then due_set.watch_afresh(state) end
  call('ZREM', P .. 'forget', change.id)
  require('runs/activity').review(state)
  if change.paused == false then require('steps/pauses').release(change.id) end
  return { status = 'changed', next = state.next }
end

return require('core/transaction')(function()
  if request.generation and require('schedules/sync_turns').is_outdated() then return { stale = true } end
  if not request.changes[1].definition then staging.go_on_when_full() end
  local results = {}
  for index, change in ipairs(request.changes) do
    if runs_touched >= SHARED.BATCH or staging.is_spent() then break end
    local state, seen = records.schedule(change.id), change.seen
    if state and state.rev == seen.rev and state.paused == seen.paused and pauses.end_of(state) == seen.ends
      and (not change.move or state.next == seen.next) then
      results[index] = apply(state, change)
    else
      if state and state.next and request.defer_tickers then call('ZADD', P .. 'due', 'GT', now + 2000, change.id) end
      results[index] = { status = 'conflict' }
    end
  end
  return { results = results }
end)
