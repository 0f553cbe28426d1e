-- All that the scripts know of RQ's queues and jobs.
--@include gathering
--@include staging
--@include records
--@include queues

local function queue_key(queue)
  return RQ .. ':queue:' .. queue
end

local function job_key(job)
  return RQ .. ':job:' .. job
end

-- RQ's form of the time. Redis's Lua has no date functions.
local rq_time
local function rq_now()
  if rq_time then return rq_time end
  local floor = math.floor
  local day, second, year, month = floor(now / 86400000), floor(now / 1000) % 86400, 1970, 1
  local function leap() return year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0) and 1 or 0 end
  if day >= 18262 then day, year = day - 18262, 2020 end
  while day >= 365 + leap() do day, year = day - 365 - leap(), year + 1 end
  for _, days in ipairs({ 31, 28 + leap(), 31, 30, 31, 30, 31, 31, 30, 31, 30 }) do
    if day < days then break end
    day, month = day - days, month + 1
  end
  rq_time = string.format('%d-%02d-%02dT%02d:%02d:%02d.%03d000Z', year, month, day + 1,
    floor(second / 3600), floor(second / 60) % 60, second % 60, now % 1000)
  return rq_time
end

-- Each push of a run is a job of its own, since a stock worker deletes its job only after the attempt has
-- ended, by when a retry may be queued. The first has the run's id.
local function job_of(run)
  return run.pushes > 1 and run.id .. '_' .. run.pushes or run.id
end

local function run_of_job(job)
  return string.find(job, '_', 1, true) and string.match(job, '^(.+)_%d+$') or job
end

local function job_data()
  return '["jobtick_workers.entry.perform",null,["' .. prefix .. '"],{}]'
end

local known_queues = {}
local function push_to_queue(run, to_front)
  local queue = queue_of(run)
  if run.wait then set_wait(run, nil) end
  run.state, run.pushes = STATE.queued, (run.pushes or 0) + 1
  save_run(run)
  if run.caller then return end -- see callers.lua
  if not known_queues[queue] then
    known_queues[queue] = true
    call('SADD', RQ .. ':queues', queue_key(queue))
    call('HSETNX', P .. 'queues', queue, '0')
    watch_queue(queue)
  end
  local job = job_of(run)
  -- Values of up to 64 bytes let Redis keep the hash in its compact form, so the run is named by the job's id alone.
  call('HSET', job_key(job), 'data', job_data(), 'origin', queue, 'status', 'queued', 'enqueued_at', rq_now(),
    'description', 'jobtick', 'timeout', '-1', 'result_ttl', '0')
  write(to_front and 'LPUSH' or 'RPUSH', queue_key(queue), job)
  write('ZADD', P .. 'queued:' .. queue, now, run.id)
end

-- Looks at the head of a queue and reads those runs ahead, for `pop_known_run`. Answers whether it has anything.
local function look_ahead(queue, count)
  local key, ids = queue_key(queue), {}
  local jobs = call('LRANGE', key, 0, count - 1)
  for index, job in ipairs(jobs) do ids[index] = run_of_job(job) end
  fetch_runs(ids)
  gathered[key] = ids[1] and runs[ids[1]] and { 'LPOP', key, 0, ids = ids } or nil
  return ids[1] ~= nil
end

-- Takes the next of the runs that were seen, unless the queue has been used since. They are popped together.
local function pop_known_run(queue)
  local pop = gathered[queue_key(queue)]
  local run = pop and pop.ids and runs[pop.ids[pop[3] + 1]]
  if run then pop[3] = pop[3] + 1 end
  return run
end

-- From which end of its queue a job is found within 1,000 places: 1 for the head, -1 for the tail, else nil.
local function nearest_end(queue, job)
  for rank = 1, -1, -2 do
    if call('LPOS', queue_key(queue), job, 'RANK', rank, 'MAXLEN', 1000) then return rank end
  end
end

-- Workers drop an id whose job is gone, so one that is deep in a long queue is left to them or to `drop_dead_ids`.
local function remove_from_queue(run)
  local queue, job = queue_of(run), job_of(run)
  call('DEL', job_key(job))
  call('ZREM', P .. 'queued:' .. queue, run.id)
  if run.crowd then call('ZREM', P .. 'apart:' .. queue, run.id) end
  local side = nearest_end(queue, job)
  if side then
    call('LREM', queue_key(queue), side, job)
  elseif call('LLEN', queue_key(queue)) > 2000 then
    stage('littered', queue, '0')
  end
end

-- Looks at part of a queue, from a place. Answers where to go on, or false at the end.
local function drop_dead_ids(queue, place)
  local jobs, steps = call('LRANGE', queue_key(queue), place, place + 999), 0
  for _, job in ipairs(jobs) do
    if call('EXISTS', job_key(job)) == 1 then
      place = place + 1
    else
      call('LREM', queue_key(queue), 1, job)
      steps = steps + place -- Redis walks the list to find it
      if steps > 500000 then return place end
    end
  end
  return #jobs == 1000 and place
end

-- A long queue is not searched: the run is looked for again when the queue is shorter.
local function still_queued(run)
  local key, job = queue_key(queue_of(run)), job_of(run)
  return call('EXISTS', job_key(job)) == 1 and (call('LLEN', key) > 5000 or call('LPOS', key, job))
end

-- If a stock worker is just taking the old job, only one of the two jobs can start the run.
local function push_again(run, to_front)
  if run.pushes then call('DEL', job_key(job_of(run))) end
  push_to_queue(run, to_front)
end

local function has_ended(job)
  return call('HGET', job_key(job), 'status') == 'finished'
end

-- Puts a job that is not ours among RQ's failed jobs, for good, where `rq requeue` finds it.
local function set_aside(queue, job, reason)
  if call('EXISTS', job_key(job)) == 0 then return end
  call('HSET', job_key(job), 'status', 'failed', 'exc_info', reason, 'ended_at', rq_now())
  call('PERSIST', job_key(job))
  call('ZADD', RQ .. ':failed:' .. queue, '+inf', job)
  return true
end
