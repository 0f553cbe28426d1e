-- What the scripts know of RQ's jobs.
local rq = {}

local ENTRY = '["jobtick_workers.entry.perform",'
local DATA = ENTRY .. 'null,["' .. prefix .. '"],{}]'
local time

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

function rq.job_key(job)
  return RQ .. ':job:' .. job
end

-- It goes behind the first of the application's own jobs, if there is one, so that those and runs take turns.
function rq.push_ticket(queue, job, behind)
  local key = RQ .. ':queue:' .. queue
  call('SADD', RQ .. ':queues', key)
  if behind then call('LINSERT', key, 'AFTER', behind, job) else call('LPUSH', key, job) end
  call('HSET', rq.job_key(job), 'data', DATA, 'origin', queue, 'status', 'queued', 'enqueued_at', rq.now(),
    'description', 'jobtick', 'timeout', '-1', 'result_ttl', '0')
end

-- Whether there is such a job, and it is the application's own. Another prefix's ticket is not.
function rq.is_plain(job)
  return string.sub(call('HGET', rq.job_key(job), 'data') or ENTRY, 1, #ENTRY) ~= ENTRY
end

-- Puts a plain job among RQ's failed jobs, for good, where `rq requeue` finds it.
function rq.reject(queue, job, reason)
  if call('EXISTS', rq.job_key(job)) == 0 then return end
  call('HSET', rq.job_key(job), 'status', 'failed', 'exc_info', reason, 'ended_at', rq.now())
  call('PERSIST', rq.job_key(job))
  call('ZADD', RQ .. ':failed:' .. queue, '+inf', job)
  return true
end

return rq
