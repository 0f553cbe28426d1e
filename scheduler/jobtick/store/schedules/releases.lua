-- A success releases its followers, in the script that records it.
local staging, followers, admission = require('core/staging'), require('schedules/followers'), require('runs/admission')
local releases = {}

-- Answers the latest success among those that it follows, and all their results, once each has had one.
local function gather(state, run, result)
  local follow, latest = state.follow, { slot = run.slot, nominal = run.nominal }
  if not follow.ids[2] then return latest, { [run.schedule] = result or false } end
  follow.ready = follow.ready or {}
  if run.slot >= (follow.ready[run.schedule] or latest).slot then
    follow.ready[run.schedule] = latest
    staging.set('results', followers.ready_field(state.schedule, run.schedule), result or false)
  end
  for _, each in ipairs(follow.ids) do
    if not follow.ready[each] then return nil end
  end
  local results = {}
  for _, each in ipairs(follow.ids) do
    results[each] = staging.get('results', followers.ready_field(state.schedule, each))
    staging.set('results', followers.ready_field(state.schedule, each), false)
    if follow.ready[each].slot > latest.slot then latest = follow.ready[each] end
  end
  follow.ready = nil
  return latest, results
end

local function release(state, cause, latest, results)
  local slot, depth = latest.slot, (cause.depth or 0) + 1
  if depth > SHARED.LONGEST_CHAIN then
    -- Clients refuse a cycle, but two of them at once can close one.
    return require('history/gaps').record_slot(state, 'missed', slot, 'it is in a cycle, or in too long a chain')
  end
  local id = admission.unused_id(require('core/run_ids').make(state.schedule, string.format('%d', slot)), state, slot)
  local due = now + tonumber(string.sub(redis.sha1hex(id), 1, 12), 16) % ((state.follow.jitter or 0) + 1)
  local overlap = require('runs/turns').overlap(state)
  local run = admission.admit({ id = id, slot = slot, due = due, nominal = latest.nominal, released = now, depth = depth },
    state, (overlap == 'allow' or overlap == 'replace') and overlap or 'all')
  require('runs/results').give_upstream(run, results)
  -- It has no interval to go by, so it is overdue after the longest wait that any schedule has.
  if not policy(state).alert_after then call('ZADD', P .. 'watched', 'NX', due + SHARED.DAY, state.schedule) end
  if policy(state).limit then require('schedules/change_log').note(state.schedule) end -- no copy could work its count out
  if require('core/owners').at_limit(state) then require('schedules/due_set').place(state) end
end

function releases.release_followers(run, result)
  for _, state in ipairs(followers.waiting_for(run.schedule, run.slot)) do
    local latest, results = gather(state, run, result)
    require('core/records').save_owner(state)
    if latest then release(state, run, latest, results) end
  end
end

return releases
