-- Ends a run that is running or has been withdrawn, and does what that means for its owner.
local staging, records, history = require('core/staging'), require('core/records'), require('history/history')
local activity = require('runs/activity')

local function note_success(run, state)
  if state.open or run.unresolved then require('runs/setbacks').make_good(run, state) end
  local failing = state.open and require('monitoring/incidents').is_failing(state)
  state.fresh, state.succeeded_last = now, not (state.next or failing) or nil
  if policy(state).alert_after then
    require('schedules/due_set').watch_afresh(state)
  else
    staging.write('ZREM', P .. 'watched', run.schedule)
  end
end

-- `result` is that of a success, for any parent.
return function(run, owner, ending, reason, result)
  staging.write('ZREM', records.key(run, 'active'), run.id)
  if run.expires then require('queue/timers').clear('deadline ' .. run.id) end
  local stopped, cut_short = run.stop, run.pinged and (ending == 'cancelled' or run.state ~= 'running')
  -- Cancelling a retry does not do the work, so the run is the failure that it was.
  run.called_off = run.unresolved and ending == 'cancelled' and not owner.removed or nil
  if run.called_off then ending, reason = 'failed', 'its retry was called off: ' .. reason end
  run.state, run.reason = ending, reason
  run.pinged, run.expires, run.stop, run.final, run.ahead = nil, nil, nil, nil, nil
  if run.began then
    if policy(run).max_duration then call('ZREM', P .. 'limited', run.id) end
    run.began, run.step = nil, nil
  end
  if ending == 'succeeded' then
    run.cursor = nil
    if run.steps then require('steps/steps').drop_results(run) end
  end
  if run.put_off and ending ~= 'succeeded' then require('queue/limits').lift_hold(run) end
  if cut_short then require('runs/notices').leave_ping(run, owner) end
  -- Under a count of the user's own, the history may drop the run before its caller has begun to wait.
  local kept = policy(run.task and run or owner)[ending == 'succeeded' and 'keep_succeeded' or 'keep_failed']
  if run.awaited or kept == 0 or (kept and (run.origin or run.task)) then require('runs/results').tell_waiters(run) end
  if ending == 'succeeded' and not owner.removed then owner.success = math.max(owner.success or 0, run.slot) end
  activity.note_latest(run, owner)

  if run.task then
    if ending == 'succeeded' then run.trace = nil end -- any other run may be retried
    if run.key or run.unresolved or owner.open or ending == 'failed' or ending == 'missed' then
      require('runs/enqueued').note_ending(run, owner, stopped)
    end
  elseif not owner.removed then
    owner.succeeded_last = nil
    if not run.tries and run.origin ~= 'trigger' then require('history/unrun').add(owner, run.slot, run.slot) end
    if ending == 'succeeded' then
      note_success(run, owner)
    elseif not run.called_off then
      require('runs/setbacks').note(run, owner)
    end
  end
  if run.parent or run.watchers then require('steps/children').note(run, result) end
  history.add(run, owner)
  if owner.followed and ending ~= 'succeeded' and not run.called_off then
    require('schedules/followers').skip(run.schedule, { first = run.slot, last = run.slot, slots = 1 },
      '"' .. run.schedule .. '" ' .. (ending == 'failed' and '' or 'was ') .. ending .. ', in run ' .. run.id)
  end
end
