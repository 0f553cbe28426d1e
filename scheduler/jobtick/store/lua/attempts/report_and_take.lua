-- Ends a worker process's attempt and gives it the next, in one round trip. An outcome counts only for the attempt
-- that the holder has now, and a holder that has one is given that one again.
-- Takes:   holder, lease; outcome (run, attempt, result, error, ...) with the output as a raw text; or
--          `job_done` (a plain RQ job's id) and `set_aside` (why it was not run); then queues to take from,
--          or `claim`, the one run that a stock worker has popped; `notices`, to look for those too
-- Answers: `ended` (the run's new state, or 'stale' if the lease had passed on) and `retry_at`; then one of
--          `attempt`, `job` (a plain RQ job) and `notice` (a run that failed for good), or none
--@include transaction
--@include staging
--@include records
--@include attempts
--@include definitions
--@include leases
--@include rq

local holder, outcome, reply = request.holder, request.outcome, {}
local run, job_queue, job

local function notice(failed)
  return { run = failed, definition = definition_of(failed, state_of(failed)) }
end

local function report()
  if outcome and run and run.id == outcome.run and #run.tries == outcome.attempt then
    local hooks = outcome.result ~= 'succeeded' and notice(run) -- ending the run may delete its definition
    end_attempt(run, outcome, raw_text(1))
    unassign(holder)
    reply.ended, reply.retry_at, reply.notice = run.state, run.retry_at, run.state == STATE.failed and hooks or nil
    run = nil
  elseif outcome then
    local earlier = load_run(outcome.run)
    local try = earlier and earlier.tries and earlier.tries[outcome.attempt]
    local resent = try and try.worker == holder and try.finished and try.error == outcome.error
    reply.ended = resent and earlier.state or 'stale'
    if reply.ended == STATE.failed and not run then reply.notice = notice(earlier) end
  elseif job and job == request.job_done then
    if request.set_aside then set_aside(job_queue, job, request.set_aside) end
    unassign(holder)
    job = nil
  end
end

local function takes(candidate)
  return candidate.state == STATE.queued and not candidate.wait and start_attempt(candidate, holder, request.lease)
end

local function take_from(queue)
  local failed = request.notices and call('LPOP', P .. 'notices:' .. queue)
  if parse(failed) then
    undo, reply.notice = { 'LPUSH', P .. 'notices:' .. queue, failed }, notice(parse(failed))
    stage('meta', ARGV[4], '')
    return true
  end
  for _ = 1, 100 do
    local id = call('LPOP', queue_key(queue))
    if not id then return false end
    undo = { 'LPUSH', queue_key(queue), id }
    local candidate = load_run(run_of_job(id))
    if candidate then
      undo = nil
      run = takes(candidate) and candidate or nil
    elseif (call('HGET', job_key(id), 'data') or job_data()) ~= job_data() then
      job_queue, job = queue, id
      assign(holder, queue .. ' ' .. id, request.lease)
    end
    if run or job then return true end
  end
  reply.more = true
  return true
end

return transact(function()
  run, job_queue, job = work_of(holder)
  local had_work = run or job
  report()
  if run or job then
    -- The answer that handed this out was lost.
    go_on_when_full()
    extend_lease(holder, request.lease)
  elseif request.claim then
    local candidate = load_run(request.claim)
    run = candidate and takes(candidate) and candidate or nil
  elseif not reply.notice then
    for _, queue in ipairs(request.queues) do
      if take_from(queue) then break end
    end
  end

  if run then
    local state = state_of(run)
    reply.attempt = { run = run.id, schedule = run.schedule, slot = run.slot, number = #run.tries,
      last_success = state.success, definition = definition_of(run, state) }
  elseif job then
    reply.job = { queue = job_queue, id = job }
  elseif had_work then
    end_lease(holder)
  end
  return reply
end)
