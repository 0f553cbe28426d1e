-- Ends a worker process's attempt and gives it the next, in one round trip. Safe to send twice: an outcome
-- counts only for the attempt that the holder has now, and a holder that has one is given that one again.
-- Takes:   holder, lease; outcome (run, attempt, result, error, ...) with the output as a raw text; or
--          `job_done` (a plain RQ job's id) and `set_aside` (why it was not run); then queues to take from,
--          or `claim`, the one run that a stock worker has popped; `notices`, to look for those too
-- Answers: `ended` (the run's new state, or 'stale' if the lease had passed on) and `retry_at`; then one of
--          `attempt`, `job` (a plain RQ job) and `notice` (a run that failed for good), or none
--@include attempts
--@include full

local holder, outcome, reply = request.holder, request.outcome, {}
local run, job_queue, job = held_by(holder)

local function notice(failed)
  reply.notice = { run = failed, definition = definition_of(failed, state_of(failed)) }
end

if outcome and run and run.id == outcome.run and #run.tries == outcome.attempt then
  if outcome.result ~= 'succeeded' then notice(run) end -- ending the run may delete its definition
  end_attempt(run, outcome, ARGV[4])
  reply.ended, reply.retry_at = run.state, run.retry_at
  if run.state == 'failed' then return answer(reply) end
  run, reply.notice = nil, nil
elseif outcome then
  local earlier = load_run(outcome.run)
  local try = earlier and earlier.tries and earlier.tries[outcome.attempt]
  local resent = try and try.worker == holder and try.finished and try.error == outcome.error
  reply.ended = resent and earlier.state or 'stale'
  if reply.ended == 'failed' and not run then
    notice(earlier)
    return answer(reply)
  end
elseif job and job == request.job_done then
  if request.set_aside then set_aside(job_queue, job, request.set_aside) end
  let_go(holder)
  job = nil
end

local function takes(candidate)
  return candidate.state == 'queued' and not candidate.wait and start_attempt(candidate, holder, request.lease)
end

local function take_from(queue)
  local failed = request.notices and parse(call('LPOP', P .. 'notices:' .. queue))
  if failed then
    notice(failed)
    return true
  end
  for _ = 1, 100 do
    local id = call('LPOP', queue_key(queue))
    if not id then return false end
    local candidate = load_run(run_of_job(id))
    if not candidate and call('EXISTS', job_key(id)) == 1 then
      job_queue, job = queue, id
      hold(holder, queue .. ' ' .. id, request.lease)
      return true
    elseif candidate and takes(candidate) then
      run = candidate
      return true
    end
  end
  reply.more = true
  return true
end

if run or job then
  -- The answer that handed this out was lost.
  go_on_when_full()
  call('ZADD', P .. 'leases', now + request.lease, holder)
elseif request.claim then
  local candidate = load_run(request.claim)
  run = candidate and takes(candidate) and candidate or nil
else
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
end
return answer(reply)
