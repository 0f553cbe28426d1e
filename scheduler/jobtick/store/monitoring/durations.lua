-- Runs that start late, and attempts that take too long or too little. Those that have a `max_duration` are in
-- `limited` while they run, by when they become slow, and a snapshot finds them there. A sweep adds each run that has
-- no limit at all, and that no schedule would be overdue for: an enqueued one after an hour, and one that others may overlap after a day.
-- Once a run has been suspended, `max_duration` counts from its `began`, and it is also there while it gathers.
local staging, records = require('core/staging'), require('core/records')
local incidents = require('monitoring/incidents')
local durations = {}

function durations.judge_start(run, owner, holder)
  local patience = policy(run).priority == 'low' and SHARED.DAY or SHARED.LATE
  if run.lateness <= patience or run.origin == 'backfill' then return incidents.close(owner, 'late') end
  incidents.open(owner, 'late', { run = run.id, lateness = run.lateness, queue = policy(run).queue or prefix, worker = holder })
end

function durations.limit_of(run)
  return policy(run).max_duration or run.task and 3600000 or SHARED.DAY
end

function durations.slow_at(run)
  return (policy(run).max_duration and run.began or run.tries[#run.tries].started) + durations.limit_of(run) + 1
end

function durations.time_attempt(run)
  call('ZADD', P .. 'limited', durations.slow_at(run), run.id)
end

local function has_a_limit(run)
  if policy(run).max_duration or policy(run).timeout or (run.schedule and policy(run).overlap ~= 'allow') then return true end
  local definition = require('schedules/definitions').of(run, records.owner(run))
  return (parse(string.match(definition, '\n(.*)')) or NONE).timeout
end

-- One step of a scan over the running attempts.
function durations.find_unlimited()
  local found, ids = call('HSCAN', P .. 'held', staging.get('meta', 'held_at') or 0, 'COUNT', SHARED.BATCH), {}
  staging.set('meta', 'held_at', found[1] ~= '0' and found[1])
  for index = 2, #found[2], 2 do ids[#ids + 1] = found[2][index] end
  require('core/read_ahead').fields('runs', ids)
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.state == 'running' and not run.slow and durations.slow_at(run) <= now and not has_a_limit(run) then
      run.slow = true
      records.save_run(run)
      durations.time_attempt(run)
    end
  end
end

-- A slow one that no watchdog has seen in time is announced as over, so that it is still heard of.
function durations.judge_length(run, state, outcome)
  call('ZREM', P .. 'limited', run.id)
  run.slow = nil
  if now < durations.slow_at(run) or outcome.result == 'lost' or state.removed then return end
  if staging.get('conditions', records.name(run, 'slow')) then return end
  local incident = incidents.caused_by(run, { kind = 'slow', took = state.took, limit = durations.limit_of(run),
    by_default = not policy(run).max_duration or nil })
  require('monitoring/announcements').add('resolved', incidents.fire(incident, state))
end

function durations.judge_success(run, owner)
  local least = policy(run).min_duration
  if not (least and owner.took < least) or owner.removed then return incidents.close(owner, 'fast') end
  incidents.open(owner, 'fast', incidents.caused_by(run, { took = owner.took, limit = least }))
end

return durations
