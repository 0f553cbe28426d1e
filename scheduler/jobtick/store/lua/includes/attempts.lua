-- How an attempt starts and ends. A worker process, the holder, has at most one: `held` says which, and
-- `leases` until when. An outcome counts only from the holder that `held` names.
--@include endings

local LATE = 15 * 60000
-- Upper bounds of the histograms' buckets, in ms.
local BUCKETS = { 10, 50, 250, 1000, 5000, 15000, 60000, 300000, 900000, 3600000, 21600000 }

local function observe(histogram, value)
  local bound = 'inf'
  for _, each in ipairs(BUCKETS) do
    if value <= each then bound = each; break end
  end
  call('HINCRBY', P .. 'stats', histogram .. ':' .. bound, '1')
  if value > 0 then call('HINCRBY', P .. 'stats', histogram .. ':sum', value) end
end

local function hold(holder, what, lease)
  call('HSET', P .. 'held', holder, what)
  call('ZADD', P .. 'leases', now + lease, holder)
end

local function let_go(holder)
  call('HDEL', P .. 'held', holder)
  call('ZREM', P .. 'leases', holder)
end

-- Answers the run that a holder has, or nil and the queue and id of the plain RQ job that it has.
local function held_by(holder)
  local what = call('HGET', P .. 'held', holder)
  if not what then return nil end
  local queue, job = string.match(what, '^(%S+) (.*)$')
  if queue then return nil, queue, job end
  local run = load_run(what)
  if run and run.state == 'running' and run.tries[#run.tries].worker == holder then return run end
end

-- Answers true if the attempt has started; false if the run is past its deadline or must wait for its lock.
local function start_attempt(run, holder, lease)
  if run.expires and now > run.expires then
    miss_deadline(run)
    return false
  end
  call('ZREM', P .. 'queued:' .. queue_of(run), run.id)
  if not acquire_lock(run) then
    call('DEL', job_key(job_of(run)))
    return false
  end
  local state = state_of(run)
  if run.expires then call('ZREM', P .. 'timers', run.id) end
  if not run.tries then
    run.tries = {}
    local lateness = now - (run.due or run.slot)
    observe('lateness', lateness)
    if lateness > LATE and run.origin ~= 'backfill' then
      open_incident(run.schedule, state, 'late', { run = run.id, lateness = lateness })
    else
      close_incident(run.schedule, state, 'late')
    end
  end
  run.state, run.reason, run.expires, run.lease = 'running', nil, nil, lease
  run.tries[#run.tries + 1] = { worker = holder, started = now }
  call('HSET', job_key(job_of(run)), 'status', 'started')
  hold(holder, run.id, lease)
  save_run(run)
  note_latest(run, state)
  return true
end

local function save_output(run, output)
  call('HSET', P .. 'logs', run.id .. ':' .. #run.tries, output)
  run.logged = true
  save_run(run)
end

local function backoff(run, chance)
  local rules = policy(run)
  local wait = math.min((rules.backoff or 10000) * 2 ^ (run.failures - 1), rules.backoff_max or 3600000)
  return math.floor(wait * (1 + chance / 10))
end

-- An outcome's `result` is 'succeeded'; 'failed'; 'permanent' (no retry); 'lost' (the process died: no
-- backoff); or 'interrupted' (stopped on request: costs no attempt).
local function end_attempt(run, outcome, output)
  local state, try, result = state_of(run), run.tries[#run.tries], outcome.result
  try.finished, try.error, try.traceback, try.exit_code = now, outcome.error, outcome.traceback, outcome.exit_code
  let_go(try.worker) -- first, so that a full server takes the outcome: see full.lua
  if output and output ~= '' then save_output(run, output) end
  run.lease = nil
  observe('duration', now - try.started)
  call('DEL', job_key(job_of(run)))
  release_lock(run)

  if result ~= 'succeeded' and result ~= 'interrupted' then run.failures = (run.failures or 0) + 1 end
  if result == 'succeeded' then
    close(run, state, 'succeeded')
  elseif run.stop or (run.final and result == 'interrupted') then
    close(run, state, 'cancelled', run.stop or run.final)
  elseif result == 'permanent' then
    close(run, state, 'failed', 'the error is permanent')
  elseif (run.failures or 0) >= (policy(run).attempts or 5) then
    close(run, state, 'failed', run.failures == 1 and 'its only attempt failed' or run.failures .. ' attempts failed')
  elseif run.final then
    close(run, state, 'failed', 'not retried, because ' .. run.final)
  else
    local wait = result == 'failed' and backoff(run, outcome.chance) or 0
    if wait == 0 then
      push(run, result ~= 'failed')
    else
      run.state, run.retry_at = 'retrying', now + wait
      call('ZADD', P .. 'timers', run.retry_at, run.id)
      wake_for(run.retry_at)
      save_run(run)
    end
    return note_latest(run, state)
  end
  settle(run.schedule, state)
end

-- Ends whatever a holder has on its behalf. Having died, it cannot run the hooks for a final failure, so a
-- notice is left for another worker.
local function abandon(holder, outcome, output)
  local run, queue, job = held_by(holder)
  if run then
    end_attempt(run, outcome, output)
    if run.state == 'failed' then
      local key = P .. 'notices:' .. queue_of(run)
      if call('RPUSH', key, encode(run)) > 1000 then call('LPOP', key) end
      call('EXPIRE', key, 86400)
    end
  else
    if job then set_aside(queue, job, outcome.error) end
    let_go(holder)
  end
  return run
end
