-- Unresolved failures. An enqueued run that has failed, or a slot under `missed="all"`, is unresolved until it or a
-- successor succeeds, or a person dismisses it. Meanwhile it is failed or being retried, and the history keeps it.
-- An owner's failures are one incident, which also counts those beyond the bound, whose records have been dropped.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local failures = {}

function failures.key(owner)
  return records.key(owner, 'failures')
end

-- Brings the incident up to date. It tells of `latest`, if that is given, and else of the latest that is unresolved.
-- A schedule's stays open too for a failure that a later slot can make good, which is in its state's `troubled`.
-- `row` is for the failure that reaches `alert_failures`.
function failures.review(owner, latest, row)
  local incidents, count = require('monitoring/incidents'), (owner.failures or 0) + (owner.dropped or 0)
  local troubled = owner.troubled and owner.troubled.failed
  records.save_owner(owner)
  if count == 0 and not troubled then return incidents.close(owner, 'failed') end
  local open = incidents.read(owner, 'failed')
  local told = not latest and open and records.run(open.run) or NONE
  if not (latest or told.unresolved or (troubled and told.slot == troubled)) then
    latest = records.run(call('ZREVRANGE', failures.key(owner), 0, 0)[1])
  end
  local incident = latest and latest.tries and incidents.of_failure(latest) or incidents.read(owner, 'failed') or {}
  incident.count, incident.dropped, incident.quiet = count > 0 and count or nil, owner.dropped, owner.unheard and true
  incident.row = row
  incidents.revise(owner, 'failed', incident, open)
end

local function recount(owner)
  local count = call('ZCARD', failures.key(owner))
  owner.failures = count > 0 and count or nil
end

-- A dismissal trusts the set, and may come before a repair. So a script that fails puts the set right.
function failures.add(run, owner, time)
  if not run.unresolved then staging.on_failure('ZREM', failures.key(owner), run.id) end
  run.unresolved = true
  call('ZADD', failures.key(owner), time, run.id)
  recount(owner)
end

function failures.remove(run, owner)
  staging.on_failure('ZADD', failures.key(owner), run.ended or now, run.id)
  call('ZREM', failures.key(owner), run.id)
  run.unresolved = nil
  recount(owner)
end

-- The mark tells the keys of these runs from those of failures that were dropped before the last dismissal.
function failures.count_as_dropped(run, owner)
  owners.add(owner, 'dropped', 1)
  owner.drop_mark = owner.drop_mark or run.id
end

-- `how` is 'dismissed', or the id of the run that has done the work. From now on the run is kept as any other is.
-- The caller reviews the failures.
function failures.resolve(run, owner, how)
  failures.remove(run, owner)
  records.save_run(run)
  if SHARED.ACTIVE[run.state] then return end
  run.resolved = how
  if run.parent or run.watchers then require('steps/children').note(run) end
  if run.key then require('runs/keys').free(run) end
  require('history/unresolved').release(run, owner)
  require('history/history').keep(run, owner, now)
end

-- Dismisses some of an owner's failures. Answers how many, and whether there are more.
function failures.dismiss_some(owner)
  local ids, count = call('ZRANGE', failures.key(owner), 0, SHARED.BATCH - 1), owner.dropped or 0
  owner.dropped, owner.drop_mark = nil, nil
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.unresolved then
      failures.resolve(run, owner, 'dismissed')
      count = count + 1
    else
      call('ZREM', failures.key(owner), id)
    end
  end
  recount(owner)
  failures.review(owner)
  return count, owner.failures ~= nil
end

return failures
