-- Runs that start late, and attempts that take too long or too little. Those that have a `max_duration` are in
-- `limited` while they run, by when they become slow, and a snapshot finds them there.
local incidents = require('monitoring/incidents')
local durations = {}

function durations.judge_start(run, owner, holder)
  if run.lateness <= SHARED.LATE or run.origin == 'backfill' then return incidents.close(owner, 'late') end
  incidents.open(owner, 'late', { run = run.id, lateness = run.lateness, queue = policy(run).queue or prefix, worker = holder })
end

function durations.slow_at(run)
  return run.tries[#run.tries].started + policy(run).max_duration + 1
end

function durations.time_attempt(run)
  call('ZADD', P .. 'limited', durations.slow_at(run), run.id)
end

-- A slow one that no watchdog has seen in time is announced as over, so that it is still heard of.
function durations.judge_length(run, state, outcome)
  call('ZREM', P .. 'limited', run.id)
  if now < durations.slow_at(run) or outcome.result == 'lost' or state.removed then return end
  if require('core/staging').get('conditions', 'slow:' .. run.schedule) then return end
  local incident = incidents.caused_by(run, { kind = 'slow', took = state.took, limit = policy(run).max_duration })
  require('monitoring/announcements').add('resolved', incidents.fire(incident, state))
end

function durations.judge_success(run, owner)
  local least = policy(run).min_duration
  if not (least and owner.took < least) or owner.removed then return incidents.close(owner, 'fast') end
  incidents.open(owner, 'fast', incidents.caused_by(run, { took = owner.took, limit = least }))
end

return durations
