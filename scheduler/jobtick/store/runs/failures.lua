-- A task's failures: each enqueued run that has failed is unresolved until it, or a successor, succeeds or a person
-- dismisses it. Together they are one incident, which also counts those that the history has had to drop.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local failures = {}

function failures.key(task)
  return records.key(task, 'failures')
end

-- Brings the incident up to date. It tells of `latest`, if that is given, and else of some run that is unresolved.
function failures.review(task, latest)
  local incidents, field = require('monitoring/incidents'), records.name(task, 'failed')
  records.save_owner(task)
  if not (task.failures or task.dropped) then return incidents.close(task, 'failed') end
  local open = task.open and task.open.failed and parse(staging.get('incidents', field))
  if not latest and not (open and (records.run(open.run) or NONE).unresolved) then
    latest = records.run(call('ZREVRANGE', failures.key(task), 0, 0)[1])
  end
  local incident = latest and latest.tries and incidents.of_failure(latest) or open or {}
  incident.count, incident.dropped = (task.failures or 0) + (task.dropped or 0), task.dropped
  if not open then return incidents.open(task, 'failed', incident) end
  incident.id, incident.kind, incident.task, incident.since = open.id, open.kind, task.task, open.since
  staging.set('incidents', field, encode(incident))
end

-- A dismissal trusts the set, and may come before a repair. So a script that fails puts the set right.
function failures.add(run, task, time)
  if not run.unresolved then
    staging.on_failure('ZREM', failures.key(task), run.id)
    run.unresolved = true
    owners.add(task, 'failures', 1)
  end
  call('ZADD', failures.key(task), time, run.id)
end

function failures.remove(run, task)
  staging.on_failure('ZADD', failures.key(task), run.ended or now, run.id)
  call('ZREM', failures.key(task), run.id)
  run.unresolved = nil
  owners.add(task, 'failures', -1)
end

-- The mark tells the keys of these runs from those of failures that were dropped before the last dismissal.
function failures.count_as_dropped(run, task)
  owners.add(task, 'dropped', 1)
  task.drop_mark = task.drop_mark or run.id
end

function failures.forget(run, task)
  failures.remove(run, task)
  failures.review(task)
end

-- `how` is 'dismissed', or the id of the run that has done the work. From now on the run is kept as any other is.
-- The caller reviews the failures.
function failures.resolve(run, task, how)
  failures.remove(run, task)
  records.save_run(run)
  if SHARED.ACTIVE[run.state] then return end
  run.resolved = how
  require('runs/keys').free(run)
  if run.printed then require('history/room').note_output(run) end
  if run.kept_until then require('history/aging').add(run, task, now) end
end

-- Dismisses some of a task's failures. Answers how many, and whether there are more.
function failures.dismiss_some(task)
  local ids, count = call('ZRANGE', failures.key(task), 0, SHARED.BATCH - 1), task.dropped or 0
  task.dropped, task.drop_mark = nil, nil
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.unresolved then
      failures.resolve(run, task, 'dismissed')
      count = count + 1
    else
      call('ZREM', failures.key(task), id)
    end
  end
  local more = #ids == SHARED.BATCH
  if not more then task.failures = nil end -- any that are left have lost their records
  failures.review(task)
  return count, more
end

return failures
