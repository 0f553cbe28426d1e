-- How an attempt starts and ends.
--@include gathering
--@include staging
--@include records
--@include callers
--@include durations
--@include endings
--@include history
--@include incidents
--@include leases
--@include lines
--@include notices
--@include output
--@include rates
--@include releases
--@include results
--@include rq
--@include stats
--@include turns

local BUCKETS, BUCKET_NAMES = SHARED.BUCKETS, SHARED.BUCKET_NAMES
local CALLER_LOST = 'its jobtick exec was killed or cut off'

local function observe(histogram, value)
  local place = 1
  while BUCKETS[place] and value > BUCKETS[place] do place = place + 1 end
  add_to_stats(histogram .. BUCKET_NAMES[place], 1)
  if value > 0 then add_to_stats(histogram .. ':sum', value) end
end

-- The caller extends the lease.
-- Answers true if the attempt has started; false if the run is past its deadline or must wait for a limit.
local function start_attempt(run, holder, lane, lease)
  if run.expires and now > run.expires then
    miss_deadline(run)
    return false
  end
  write('ZREM', P .. 'queued:' .. queue_of(run), run.id)
  if run.crowd then call('ZREM', P .. 'apart:' .. queue_of(run), run.id) end
  if (policy(run).lock or policy(run).rate_key) and not pass_limits(run) then
    call('DEL', job_key(job_of(run)))
    return false
  end
  local state = state_of(run)
  if run.expires then call('ZREM', P .. 'timers', run.id) end
  if not run.tries then
    run.tries = {}
    local lateness = now - (run.due or run.slot)
    observe('lateness', lateness)
    if lateness > SHARED.LATE and run.origin ~= 'backfill' then
      open_incident(run.schedule, state, KIND.late, { run = run.id, lateness = lateness, queue = queue_of(run), worker = holder })
    elseif state.open then
      close_incident(run.schedule, state, KIND.late)
      save_state(run.schedule, state)
    end
  end
  run.state, run.reason, run.expires, run.lease, run.progress = STATE.running, nil, nil, lease, nil
  run.tries[#run.tries + 1] = { worker = holder, started = now }
  if policy(run).max_duration then time_attempt(run) end
  if not run.caller then call('HSET', job_key(job_of(run)), 'status', 'started') end
  run.lane = lane > 0 and lane or nil
  fill_lane(holder, lane, run.id)
  save_run(run)
  note_start(run, state)
  return true
end

local function backoff(run, chance)
  local rules = policy(run)
  local wait = (rules.backoff or DEFAULT.backoff) * 2 ^ (run.failures - 1)
  return math.floor(math.min(wait, rules.backoff_max or DEFAULT.backoff_max) * (1 + chance / 10))
end

local function retry_after(run, wait, to_front)
  if wait == 0 then return queue_run(run, to_front) end
  run.state, run.retry_at = STATE.retrying, now + wait
  save_run(run)
  call('ZADD', P .. 'timers', run.retry_at, run.id)
  wake_for(run.retry_at)
end

local function end_backoff(run)
  run.retry_at = nil
  queue_run(run)
  note_latest(run, state_of(run))
end

local function why_final(run)
  return run.final or (run.successor and 'run ' .. run.successor .. ' has replaced it')
end

local function retry_or_give_up(run, state, outcome)
  -- A run that was alone had nobody else to blame.
  local result = outcome.evicted and run.crowd == 1 and 'lost' or outcome.result
  if result == 'later' then
    if policy(run).rate_key then hold_back(policy(run).rate_key, now + outcome.wait) end
    run.put_off = (run.put_off or 0) + 1
    if run.put_off > SHARED.MOST_PUT_OFF then
      result = 'failed'
      run.tries[#run.tries].error = outcome.error .. ' It has done so over ' .. SHARED.MOST_PUT_OFF .. ' times, so this counts as a failure.'
    end
  end
  local blameless, final = result == 'interrupted' or result == 'later', why_final(run)
  run.ticket = result == 'later' and (run.ticket or 0) or nil -- it was ahead of those that wait
  if outcome.crowd then run.crowd = math.min(run.crowd or outcome.crowd, outcome.crowd) end
  if outcome.evicted then
    run.turned_out = (run.turned_out or 0) + 1
    if run.turned_out >= 2 then run.crowd = 1 end
  end
  if not blameless then run.failures = (run.failures or 0) + 1 end
  if run.stop or (final and blameless) then
    end_run(run, state, STATE.cancelled, run.stop or final)
  elseif result == 'permanent' then
    end_run(run, state, STATE.failed, 'the error is permanent')
  elseif (run.failures or 0) >= (policy(run).attempts or DEFAULT.attempts) then
    end_run(run, state, STATE.failed, run.failures == 1 and 'its only attempt failed' or run.failures .. ' attempts failed')
  elseif final then
    end_run(run, state, STATE.failed, 'not retried, because ' .. final)
  else
    local wait = result == 'failed' and backoff(run, outcome.chance) or outcome.wait or 0
    retry_after(run, wait, result ~= 'failed' and result ~= 'later')
    return note_latest(run, state)
  end
  review_schedule(run.schedule, state)
end

-- The caller frees the lane. attempts.py says what each of an outcome's results means.
local function end_attempt(run, outcome, output)
  discard(job_key(job_of(run))) -- first, so that a full server takes the outcome: see `go_on_when_full`
  local state, try = state_of(run), run.tries[#run.tries]
  try.finished, try.error, try.traceback, try.exit_code = now, outcome.error, not no_room and outcome.traceback or nil, outcome.exit_code
  if output or run.logged then close_output(run, output) end
  run.lease, run.lane, run.progress = nil, nil, outcome.progress or run.progress
  local rules = policy(run)
  state.took = now - try.started
  observe('duration', state.took)
  if rules.max_duration then note_long_attempt(run, state, outcome) end
  if rules.lock then give_up_limits(run) end

  if outcome.result == 'succeeded' then
    if outcome.value or state.has_result then save_result(run, state, raw_text(outcome.value)) end
    if rules.min_duration or state.open then judge_success(run, state) end
    end_run(run, state, STATE.succeeded, outcome.reason)
    if state.followed then release_followers(run, raw_text(outcome.value)) end
  elseif outcome.result == 'skipped' then
    end_run(run, state, STATE.skipped, outcome.reason)
  else
    return retry_or_give_up(run, state, outcome)
  end
  review_schedule(run.schedule, state)
end

-- Only RQ's own code can retry a plain job, or release its dependents and its rate limit, so a process is asked to.
local function fail_orphaned_job(queue, job, reason)
  if not has_ended(job) and set_aside(queue, job, reason) then leave_notice(queue, { job = job, died = reason }) end
end

-- For an attempt whose process does not see its end, and so cannot call hooks or ping: a notice is left for any process.
local function end_orphaned_attempt(run, outcome, output)
  if run.caller then
    run.final = run.final or CALLER_LOST
    return end_attempt(run, { result = 'lost', error = 'Its jobtick exec stopped renewing its lease: it was killed or cut off.' })
  end
  end_attempt(run, outcome, output)
  if run.state == STATE.failed or (outcome.notice and (run.state == STATE.succeeded or run.state == STATE.skipped)) then
    leave_notice(queue_of(run), run)
  end
end

-- A report has its lane, and either an outcome with the run and attempt that it is of and the place of its `output`;
-- or a plain RQ `job`, with an `error` if that is to be set aside. `ending` and `failing` are the functions for each.
local function take_report(holder, report, ending, failing)
  local run, queue, job = work_in(holder, report.lane)
  if run and run.id == report.run and #run.tries == report.attempt then
    ending(run, report, raw_text(report.output))
  elseif job and job == report.job then
    if report.error then failing(queue, job, report.error) end
  else
    return { state = 'stale' }
  end
  fill_lane(holder, report.lane, false)
  return { state = run and run.state or 'done', retry_at = run and run.retry_at }
end

-- For an external run whose caller has gone before or between attempts. A failed run always has an attempt to show.
local function fail_unattended(run, why)
  local state, reason = state_of(run), (run.tries and 'not retried, because ' or 'not started, because ') .. why
  run.tries = run.tries or { { worker = run.caller, started = now, finished = now, error = 'The command was never started.' } }
  end_waiting_run(run, state, STATE.failed, reason)
  review_schedule(run.schedule, state)
end

-- Ends up to `most` pieces of a holder's work, on its behalf. Answers the runs among them, and whether that was all.
local function abandon(holder, outcome, most)
  local record, ended = parse(read_field('lanes', holder)), {}
  local waiting = waiting_under(holder)
  if waiting and is_active(waiting) and waiting.state ~= STATE.running then
    fail_unattended(waiting, CALLER_LOST)
    ended[1] = waiting
  end
  for first = 0, record and record.count - 1 or 0, 1000 do
    local lanes = {}
    for lane = first, record and math.min(first + 999, record.count - 1) or 0 do lanes[#lanes + 1] = lane end
    for _, lane in ipairs(lanes_in_use(holder, lanes)) do
      if most <= 0 then return ended, false end
      local run, queue, job = work_in(holder, lane)
      if run then end_orphaned_attempt(run, outcome) end
      if job then fail_orphaned_job(queue, job, outcome.error) end
      ended[#ended + 1], most = run, most - 1
      fill_lane(holder, lane, false)
    end
  end
  if record then stage('lanes', holder, false) end
  after_commit('DEL', P .. 'leaving:' .. holder)
  end_lease(holder)
  return ended, true
end
