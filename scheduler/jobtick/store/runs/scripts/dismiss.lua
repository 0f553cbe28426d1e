-- A person says that failures need no more attention: one run's, some unresolved ones, or all under a name.
-- Takes:   by; id, of a run, or else of a schedule, an enqueued task or both; or `ids`, of runs
-- Answers: `found`; how many were dismissed; whether there are more
local records, failures = require('core/records'), require('runs/failures')
local audit, incidents = require('monitoring/audit'), require('monitoring/incidents')

-- With a run, only the trouble that it is the latest cause of.
local function dismiss_schedule(state, run)
  local count = 0
  for _, kind in ipairs(require('alert_kinds').OF_RUNS) do
    local only_unresolved = kind == 'failed' and (state.failures or state.dropped) and incidents.troubled_at(state, kind) == 0
    if state.open and state.open[kind] and not only_unresolved
      and (not run or (run.state == kind and (run.last or run.slot) >= incidents.troubled_at(state, kind))) then
      require('runs/setbacks').settle(state, kind)
      if kind == 'skipping' then state.skips = nil end
      records.save_owner(state)
      count = 1
    end
  end
  return count
end

local function dismiss_run(run)
  local owner = records.owner(run)
  if (run.parent or run.watchers) and (run.state == 'cancelled' or run.state == 'missed') and not run.resolved then
    run.resolved = 'dismissed'
    records.save_run(run)
    require('steps/children').note(run)
    return 1
  end
  if run.task and run.state == 'missed' and (owner.open or NONE).missed then
    incidents.close(owner, 'missed')
    records.save_owner(owner)
    return 1
  end
  if not run.unresolved then return run.schedule and not run.resolved and dismiss_schedule(owner, run) or 0 end
  failures.resolve(run, owner, 'dismissed')
  failures.review(owner)
  return 1
end

local function dismiss_runs(ids)
  local count = 0
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.unresolved then
      count = count + dismiss_run(run)
      audit.add('dismissed', run)
    end
  end
  return { count = count }
end

return require('core/transaction')(function()
  require('core/staging').go_on_when_full()
  if request.ids then return dismiss_runs(request.ids) end
  local run = require('history/history').find(request.id)
  if run then
    local count = dismiss_run(run)
    if count > 0 then audit.add('dismissed', run, nil, run.id) end
    return { found = true, count = count }
  end

  local schedule, task = records.schedule(request.id), records.task(require('declarations/entries').own_name(request.id))
  local count, more = 0, false
  if task then
    count, more = failures.dismiss_some(task)
    if (task.open or NONE).missed then count = count + 1 end
    incidents.close(task, 'late')
    incidents.close(task, 'missed')
  end
  if schedule and not more then
    local slots = 0
    if schedule.failures or schedule.dropped then slots, more = failures.dismiss_some(schedule) end
    count = count + (more and slots or math.max(slots, dismiss_schedule(schedule)))
  end
  if count > 0 then audit.add('dismissed', schedule or task) end
  return { found = (schedule or task) and true, count = count, more = more }
end)
