-- How a run and its RQ job are named.
local jobs = {}

function jobs.queue_key(queue)
  return RQ .. ':queue:' .. queue
end

function jobs.key(job)
  return RQ .. ':job:' .. job
end

-- Each push of a run is a job of its own, since a stock worker deletes its job only after the attempt has
-- ended, by when a retry may be queued. The first has the run's id, unless the run has taken over another's.
function jobs.of(run)
  return run.job or run.pushes > 1 and run.id .. '_' .. run.pushes or run.id
end

function jobs.run_id(job)
  return string.find(job, '_', 1, true) and string.match(job, '^(.+)_%d+$') or job
end

return jobs
