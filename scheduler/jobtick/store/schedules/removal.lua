-- Removes a schedule. Its state stays as a marker while an attempt still runs, so that a schedule made again
-- under the same id cannot overlap that attempt. Until all else is cleared the id stays in `forget`, where a
-- ticker finds it if the client goes away.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local removal = {}

-- For a schedule with no active run and no next slot.
function removal.wind_up(state)
  local id, after = state.schedule, policy(state).forget_after
  if state.removed then
    if not call('ZSCORE', P .. 'forget', id) then owners.delete(state) end
  elseif not owners.is_following(state) then
    staging.write('ZREM', P .. 'watched', id)
    if after and not state.paused and state.succeeded_last and not require('schedules/overrides').end_of(state) then
      local time = math.max(state.fresh or state.skipped_at or now, state.skipped_at or 0) + after
      call('ZADD', P .. 'forget', time, id)
      require('queue/timers').wake_for(time)
    end
  end
end

-- Answers the marker.
local function replace_by_marker(state)
  local id, followers = state.schedule, require('schedules/followers')
  require('schedules/due_set').count_on_queue(state, -1)
  require('schedules/definitions').retire_current(state)
  require('monitoring/incidents').close_all(state)
  if state.group then call('SREM', P .. 'group:' .. state.group, id) end
  require('schedules/tags').set(state, nil)
  require('schedules/calendars').index({ schedule = id }, state.policy)
  if state.follow then followers.set_follow(state, nil) end
  require('schedules/pauses').set(state, NONE)
  require('schedules/overrides').set(state, NONE)
  staging.set('definitions', id, false)
  staging.set('broken', id, false)
  staging.set('unrun', id, false)
  require('schedules/removals').note(id, math.max(now, state.edited or state.created))
  require('schedules/change_log').note(id)
  call('ZREM', P .. 'due', id)
  call('ZREM', P .. 'watched', id)
  if state.has_result then require('runs/results').set_last(state, nil) end
  local marker = { schedule = id, rev = 0, created = now, removed = true }
  records.save_owner(marker)
  if staging.get('followers', id) then followers.review(id) end
  return marker
end

-- Answers true if there is more to clear.
function removal.remove(id, with_trace)
  local state = records.state(id) or { schedule = id, rev = 0, created = now }
  if not state.removed then state = replace_by_marker(state) end
  if require('history/clearing').clear(state, with_trace)
    or require('runs/cancelling').cancel_all(state, 'the schedule was removed', 'final') then
    call('ZADD', P .. 'forget', now, id)
    return true
  end
  call('ZREM', P .. 'forget', id)
  require('runs/activity').review(state)
  return false
end

return removal
