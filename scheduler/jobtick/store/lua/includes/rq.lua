-- All that the scripts know of RQ's layout.
--@include records

local function queue_key(queue)
  return 'rq:queue:' .. queue
end

local function job_key(job)
  return 'rq:job:' .. job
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
  return string.match(job, '^(.+)_%d+$') or job
end

local known_queues = {}
local function push(run, to_front)
  local queue = queue_of(run)
  if not known_queues[queue] then
    known_queues[queue] = true
    call('SADD', 'rq:queues', queue_key(queue))
    call('HSETNX', P .. 'queues', queue, '0')
  end
  run.state, run.wait, run.pushes = 'queued', nil, (run.pushes or 0) + 1
  local job = job_of(run)
  -- Values of up to 64 bytes let Redis keep the hash in its compact form, so the run is named by the job's id alone.
  call('HSET', job_key(job), 'data', '["jobtick_workers.entry.perform",null,["' .. prefix .. '"],{}]',
    'origin', queue, 'status', 'queued', 'enqueued_at', rq_now(), 'description', 'jobtick', 'timeout', '-1', 'result_ttl', '0')
  call(to_front and 'LPUSH' or 'RPUSH', queue_key(queue), job)
  call('ZADD', P .. 'queued:' .. queue, now, run.id)
  save_run(run)
end

-- Workers drop an id whose job is gone, so a long queue need not be searched.
local function unpush(run)
  local queue, job = queue_of(run), job_of(run)
  call('DEL', job_key(job))
  call('ZREM', P .. 'queued:' .. queue, run.id)
  if call('LLEN', queue_key(queue)) <= 1000 then call('LREM', queue_key(queue), 1, job) end
end

local function still_queued(run)
  local key, job = queue_key(queue_of(run)), job_of(run)
  return call('EXISTS', job_key(job)) == 1 and (call('LLEN', key) > 5000 or call('LPOS', key, job))
end

-- Puts a job that is not ours among RQ's failed jobs, for good, where `rq requeue` finds it.
local function set_aside(queue, job, reason)
  if call('EXISTS', job_key(job)) == 0 then return end
  call('HSET', job_key(job), 'status', 'failed', 'exc_info', reason, 'ended_at', rq_now())
  call('PERSIST', job_key(job))
  call('ZADD', 'rq:failed:' .. queue, '+inf', job)
end

local function register_worker(name, worker, busy)
  local key = 'rq:worker:' .. name
  call('HSETNX', key, 'birth', rq_now())
  call('HSET', key, 'last_heartbeat', rq_now(), 'queues', table.concat(request.queues, ','), 'jobtick', '1',
    'hostname', worker.host, 'pid', worker.pid, 'state', busy and 'busy' or 'idle')
  call('PEXPIRE', key, request.lease)
  call('SADD', 'rq:workers', key)
  for _, queue in ipairs(request.queues) do call('SADD', 'rq:workers:' .. queue, key) end
end

local function unregister_worker(name, queues)
  local key = 'rq:worker:' .. name
  call('DEL', key)
  call('SREM', 'rq:workers', key)
  for _, queue in ipairs(queues) do call('SREM', 'rq:workers:' .. queue, key) end
end

local function stock_workers(queue)
  local count = 0
  for _, key in ipairs(call('SRANDMEMBER', 'rq:workers:' .. queue, 1000)) do
    local worker = call('HMGET', key, 'birth', 'death', 'jobtick')
    if worker[1] and not worker[2] and not worker[3] then count = count + 1 end
  end
  return count
end
