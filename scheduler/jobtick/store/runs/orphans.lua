-- Work whose process does not see its end. Such a process cannot call hooks or ping, so a notice is left for any other.
local staging, records = require('core/staging'), require('core/records')
local attempts, leases = require('runs/attempts'), require('runs/leases')
local orphans = {}

local CALLER_LOST = 'its jobtick exec was killed or cut off'
local KILLED_DRAINING = { result = 'interrupted', error = 'Its worker was killed while it was shutting down.' }

function orphans.finish_attempt(run, outcome, output)
  if run.caller then
    run.final = run.final or CALLER_LOST
    return attempts.finish(run, { result = 'lost', error = 'Its jobtick exec stopped renewing its lease: it was killed or cut off.' })
  end
  attempts.finish(run, outcome, output)
  if (run.state == 'failed' and not run.called_off) or (outcome.notice and (run.state == 'succeeded' or run.state == 'skipped')) then
    require('runs/notices').leave(policy(run).queue or prefix, run)
  end
end

-- Only RQ's own code can retry a plain job, or release its dependents and its rate limit, so a process is asked to.
function orphans.reject_job(queue, job, reason)
  local finished = call('HGET', require('queue/rq').job_key(job), 'status') == 'finished'
  if not finished and require('queue/rq').reject(queue, job, reason) then
    require('runs/notices').leave(queue, { job = job, died = reason })
  end
end

-- For an external run whose caller has gone before or between attempts. A failed run always has an attempt to show.
function orphans.fail_unattended(run, why)
  local state, reason = records.owner(run), (run.tries and 'not retried, because ' or 'not started, because ') .. why
  run.tries = run.tries or { { worker = run.caller, started = now, finished = now, error = 'The command was never started.' } }
  require('runs/cancelling').end_waiting(run, state, 'failed', reason)
  require('runs/activity').review(state)
end

-- The run that a member of `leases` stands for, if it is 'exec RUN'. See external.lua.
function orphans.waiting_under(name)
  return records.run(string.match(name, '^exec (.*)$'))
end

-- Ends up to `most` pieces of a holder's work, on its behalf. Answers the runs among them, and whether that was all.
-- It keeps the runs for which `keeps` is true, and then its lease too.
function orphans.abandon(holder, outcome, most, keeps)
  local record, ended, kept = parse(staging.get('lanes', holder)), {}, false
  local standing = parse(staging.get('holders', holder))
  if standing and standing.draining and outcome.result == 'lost' then outcome = KILLED_DRAINING end
  local waiting = orphans.waiting_under(holder)
  if waiting and (waiting.state == 'queued' or waiting.state == 'retrying') then
    orphans.fail_unattended(waiting, CALLER_LOST)
    ended[1] = waiting
  end
  local count = record and record.count or 1
  for first = 0, count - 1, 1000 do
    local lanes = {}
    for lane = first, math.min(first + 1000, count) - 1 do lanes[#lanes + 1] = lane end
    require('core/read_ahead').lanes(holder, lanes)
    for _, lane in ipairs(lanes) do
      local work, run, queue, job = leases.work_in(holder, lane)
      if run and keeps and keeps(run) then
        kept = true
      elseif work then
        if most <= 0 or staging.is_spent() then return ended, false end
        if run then
          orphans.finish_attempt(run, run.tries[1].batch and require('runs/prefetch').outcome_after_death(outcome) or outcome)
        end
        if job then orphans.reject_job(queue, job, outcome.error) end
        ended[#ended + 1], most = run, most - 1
        leases.fill(holder, lane, false)
      end
    end
  end
  require('runs/notices').release_all(holder)
  if kept then return ended, true end
  if record then staging.set('lanes', holder, false) end
  if standing then staging.set('holders', holder, false) end
  leases.give_up(holder)
  return ended, true
end

return orphans
