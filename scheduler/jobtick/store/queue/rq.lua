-- What the scripts know of RQ's queues and jobs. Only placement.lua pushes and removes a run's job.
local staging, jobs = require('core/staging'), require('queue/jobs')
local rq = {}

local ENTRY = '["jobtick_workers.entry.perform",'
local DATA = ENTRY .. 'null,["' .. prefix .. '"],{}]'
local time, known_queues = nil, {}

-- RQ's form of the time. Redis's Lua has no date functions.
function rq.now()
  if time then return time end
  local floor = math.floor
  local day, second, year, month = floor(now / 86400000), floor(now / 1000) % 86400, 1970, 1
  local function leap() return year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0) and 1 or 0 end
  if day >= 18262 then day, year = day - 18262, 2020 end
  while day >= 365 + leap() do day, year = day - 365 - leap(), year + 1 end
  for _, days in ipairs({ 31, 28 + leap(), 31, 30, 31, 30, 31, 31, 30, 31, 30 }) do
    if day < days then break end
    day, month = day - days, month + 1
  end
  time = string.format('%d-%02d-%02dT%02d:%02d:%02d.%03d000Z', year, month, day + 1,
    floor(second / 3600), floor(second / 60) % 60, second % 60, now % 1000)
  return time
end

function rq.queue_of(record)
  return policy(record).queue or prefix
end

-- Sweeps look at a queue from now until none of its runs is queued.
function rq.watch(queue)
  if known_queues[queue] then return end
  known_queues[queue] = true
  call('SADD', RQ .. ':queues', jobs.queue_key(queue))
  if not (staging.known.queues or NONE)[queue] then call('HSETNX', P .. 'queues', queue, '0') end
  if staging.known.queues then staging.known.queues[queue] = staging.known.queues[queue] or nil end
  call('ZADD', P .. 'busy_queues', 'NX', now, queue)
end

function rq.push(run, to_front)
  run.pushes, run.job = (run.pushes or 0) + 1, nil
  local queue, job = rq.queue_of(run), jobs.of(run)
  rq.watch(queue)
  -- Values of up to 64 bytes let Redis keep the hash in its compact form, so the run is named by the job's id alone.
  call('HSET', jobs.key(job), 'data', DATA, 'origin', queue, 'status', 'queued', 'enqueued_at', rq.now(),
    'description', 'jobtick', 'timeout', '-1', 'result_ttl', '0')
  staging.write(to_front and 'LPUSH' or 'RPUSH', jobs.queue_key(queue), job)
end

-- The job stays where it is in its queue, under the id of a run that is about to be deleted.
function rq.pass_job(old, new)
  new.job, new.pushes = jobs.of(old), 1
  if call('EXISTS', jobs.key(new.job)) == 1 then call('HSET', jobs.key(new.job), 'run', new.id) end
end

-- The run that a job has been passed to, if any.
function rq.heir_to(job)
  local run = require('core/records').run(call('HGET', jobs.key(job), 'run'))
  return run and run.job == job and run or nil
end

-- From which end of its queue a run's job is found within 1,000 places: 1 for the head, -1 for the tail, else nil.
function rq.nearest_end(run)
  for rank = 1, -1, -2 do
    if call('LPOS', jobs.queue_key(rq.queue_of(run)), jobs.of(run), 'RANK', rank, 'MAXLEN', 1000) then return rank end
  end
end

-- Workers drop an id whose job is gone, so one that is deep in a long queue is left to them or to a repair.
function rq.remove(run)
  local queue, job = rq.queue_of(run), jobs.of(run)
  call('DEL', jobs.key(job))
  local side = rq.nearest_end(run)
  if side then
    call('LREM', jobs.queue_key(queue), side, job)
  elseif call('LLEN', jobs.queue_key(queue)) > 2000 then
    staging.set('littered', queue, '0')
  end
end

-- Whether there is such a job, and it is the application's own. Another prefix's run is dropped, and its own sweep
-- puts it back.
function rq.is_plain(job)
  return string.sub(call('HGET', jobs.key(job), 'data') or ENTRY, 1, #ENTRY) ~= ENTRY
end

-- Puts a plain job among RQ's failed jobs, for good, where `rq requeue` finds it.
function rq.reject(queue, job, reason)
  if call('EXISTS', jobs.key(job)) == 0 then return end
  call('HSET', jobs.key(job), 'status', 'failed', 'exc_info', reason, 'ended_at', rq.now())
  call('PERSIST', jobs.key(job))
  call('ZADD', RQ .. ':failed:' .. queue, '+inf', job)
  return true
end

return rq
