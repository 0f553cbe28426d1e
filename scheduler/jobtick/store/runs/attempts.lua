-- How an attempt starts and ends. What only a failure needs is in retries.lua.
local records, leases, lines = require('core/records'), require('runs/leases'), require('queue/lines')
local stats, activity = require('monitoring/stats'), require('runs/activity')
local attempts = {}

-- How many of its latest attempts a run keeps, beside its first.
local KEPT = 100

-- An earlier attempt leaves an empty place, so that no number is used twice.
local function drop_attempt(run, number)
  if run.logged then require('runs/output').discard(run, number) end
  run.tries[number] = { rev = run.tries[number].rev }
end

-- Answers true if the attempt has started; false if the run is past its deadline, its parent is being cancelled, or it
-- must wait for a limit or a pause. The caller extends the lease, and gives the run's `line` if it has one.
function attempts.start(run, holder, lane, lease, line)
  if run.expires and now > run.expires then
    require('runs/cancelling').miss_deadline(run)
    return false
  end
  if run.parent and (records.run(run.parent) or NONE).stop then
    require('runs/cancelling').cancel(run, 'its parent, run ' .. run.parent .. ', was cancelled')
    return false
  end
  local owner, rules = records.owner(run), policy(run)
  if (owner.paused or run.under) and require('queue/placement').is_held(run, owner) then
    require('queue/placement').hold(run)
    return false
  end
  if (rules.lock or rules.rate_key or paused) and not require('queue/limits').acquire(run) then return false end
  local excused = math.max(owner.resumed or 0, line and line.excused or 0, line and lines.queue(line.queue).resumed or 0)
  if line then lines.remove(line, run.id) else require('queue/placement').leave(run) end
  if run.lacking then require('queue/lacking').unlist(run) end
  if run.expires then require('queue/timers').clear('deadline ' .. run.id) end
  if not run.tries then
    local lateness = now - math.max(run.due or run.slot, excused)
    if not run.lateness then stats.observe('lateness', lateness) end -- else it has been handed back
    run.tries, run.lateness = {}, lateness
    if run.lateness > SHARED.LATE or owner.open then
      require('monitoring/durations').judge_start(run, owner, holder)
      records.save_owner(owner)
    end
  end
  run.tries[#run.tries + 1] = { worker = holder, started = now, expires = run.expires }
  if #run.tries > KEPT + 1 then drop_attempt(run, #run.tries - KEPT) end
  run.state, run.reason, run.expires, run.progress = 'running', nil, nil, nil
  run.lease, run.lane = lease ~= SHARED.LEASE and lease or nil, lane > 0 and lane or nil
  if rules.max_duration then require('monitoring/durations').time_attempt(run) end
  leases.fill(holder, lane, run.id)
  records.save_run(run)
  -- A schedule's state that names this run as queued is not written again. See schedules/scripts/read.lua.
  if run.task or owner.last ~= 'queued' or owner.last_at ~= run.slot then activity.note_latest(run, owner) end
  return true
end

-- The caller frees the lane. attempts.py says what each of an outcome's results means.
function attempts.finish(run, outcome, output)
  if (outcome.task or outcome.result == 'unstarted') and require('runs/unstarted').hand_back(run, outcome) then return end
  local owner, try, rules = records.owner(run), run.tries[#run.tries], policy(run)
  if outcome.cursors then require('steps/steps').save_cursors(run, outcome.cursors) end
  try.finished, try.error, try.exit_code, try.expires, try.checkpoints = now, outcome.error, outcome.exit_code, nil, nil
  if outcome.result == 'suspended' then try.suspended, run.began = true, run.began or try.started end
  run.lacking, run.moves, try.batch, try.position = nil, nil, nil, nil
  if outcome.traceback and not require('runs/output').no_room then try.traceback = outcome.traceback end
  if output or run.logged then require('runs/output').close(run, output) end
  run.lease, run.lane, run.progress = nil, nil, outcome.progress or run.progress
  owner.took = now - (run.began or try.started)
  stats.observe('duration', now - try.started)
  if (rules.max_duration and not try.suspended) or run.slow then require('monitoring/durations').judge_length(run, owner, outcome) end
  if rules.lock then require('queue/limits').release(run) end

  if outcome.result == 'succeeded' then
    local result = raw_text(outcome.value)
    local kept = not outcome.unkept and result or nil
    if kept or owner.has_result then require('runs/results').save(run, owner, kept) end
    if rules.min_duration or owner.open then require('monitoring/durations').judge_success(run, owner) end
    require('runs/endings')(run, owner, 'succeeded', outcome.reason, result or (run.parent and ''))
    if owner.followed then require('schedules/releases').release_followers(run, result) end
  elseif outcome.result == 'skipped' then
    require('runs/endings')(run, owner, 'skipped', outcome.reason)
  elseif require('runs/retries').retry_or_give_up(run, owner, outcome) then
    return
  end
  activity.review(owner)
end

-- A report has its lane, and either an outcome with the run and attempt that it is of and the place of its `output`;
-- or a plain RQ `job`, with an `error` if that is to be rejected. `finish` and `reject` are the functions for each.
-- A run that is handed back can be taken again with the same number, so a prefetched one is named by its `batch` too.
function attempts.take_report(holder, report, finish, reject)
  local _, run, queue, job = leases.work_in(holder, report.lane)
  if run and run.id == report.run and #run.tries == report.attempt and (not report.batch or report.batch == run.tries[1].batch) then
    finish(run, report, raw_text(report.output))
  elseif job and job == report.job then
    if report.error then reject(queue, job, report.error) end
  else
    return { state = 'stale' }
  end
  leases.fill(holder, report.lane, false)
  return { state = run and run.state or 'done', retry_at = run and run.retry_at }
end

return attempts
