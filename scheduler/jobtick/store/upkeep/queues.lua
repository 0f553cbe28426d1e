-- Looks after RQ's queues: puts back runs that have vanished, clears dead ids, and passes on what is reserved for
-- runs that no worker will take. `tell` is given each run that it has dealt with.
local staging, records, jobs = require('core/staging'), require('core/records'), require('queue/jobs')
local queues = {}

local MOST = SHARED.BATCH

-- If a stock worker is just taking the old job, only one of the two jobs can start the run.
function queues.push_again(run, to_front)
  local placement = require('queue/placement')
  if run.pushes then call('DEL', jobs.key(jobs.of(run))) end
  placement.leave(run, true)
  placement.enter(run, 'queued', nil, to_front)
end

-- A long queue is not searched: the run is looked for again when the queue is shorter.
-- Only our workers look among the isolated runs.
local function is_there(run, queue)
  local key, job = jobs.queue_key(queue), jobs.of(run)
  if call('EXISTS', jobs.key(job)) == 1 and (call('LLEN', key) > 5000 or call('LPOS', key, job)) then return true end
  return run.crowd and call('ZSCORE', P .. 'isolated:' .. queue, run.id) and select(2, require('queue/rq_workers').count(queue)) > 0
end

-- Queues are first in, first out, so if the oldest run is still in its queue the others can wait for a look.
local function refill(queue, tell)
  local key = P .. 'queued:' .. queue
  for _ = 1, MOST do
    local id = call('ZRANGEBYSCORE', key, '-inf', now - 5000, 'LIMIT', 0, 1)[1]
    if not id then return false end
    local run = records.run(id)
    if not run or run.state ~= 'queued' or run.wait then
      call('ZREM', key, id)
    elseif is_there(run, queue) then
      return false
    else
      queues.push_again(run)
      tell('recovered', run)
    end
  end
  return true
end

-- For a member of `busy_queues`. Answers true if there is more to do.
function queues.check(queue, tell)
  local unfinished = refill(queue, tell)
  if call('EXISTS', P .. 'queued:' .. queue) == 1 then
    call('ZADD', P .. 'busy_queues', unfinished and now or now + 900, queue)
  else
    staging.after_commit('ZREM', P .. 'busy_queues', queue)
    if (tonumber(staging.get('queues', queue)) or 1) <= 0 then staging.set('queues', queue, false) end
  end
  return unfinished
end

-- Takes the ids of deleted jobs out of part of one `littered` queue.
function queues.tidy_one()
  local queue, start = unpack(call('HSCAN', P .. 'littered', 0, 'COUNT', 10)[2], 1, 2)
  if not queue then return end
  local key, place, steps = jobs.queue_key(queue), tonumber(start), 0
  local found = call('LRANGE', key, place, place + 999)
  for _, job in ipairs(found) do
    if call('EXISTS', jobs.key(job)) == 1 then
      place = place + 1
    else
      call('LREM', key, 1, job)
      steps = steps + place -- Redis walks the list to find it
      if steps > 500000 then return staging.set('littered', queue, place) end
    end
  end
  staging.set('littered', queue, #found == 1000 and place)
end

-- Whether a run on another queue waits for this limit, or may: only the start of a long wait queue is read.
local function others_wait(kind, name, queue)
  local ids = call('ZRANGE', require('queue/limits').waiters_key(kind, name), 0, MOST)
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and (run.caller or (policy(run).queue or prefix) ~= queue) then return true end
  end
  return #ids > MOST
end

-- Some of the queued runs for which a permit or a start is reserved, and how many were looked at.
local function heirs_to(kind, name)
  local heirs, key = {}, require('queue/rates').reserved_key(name)
  local ids = kind == 'lock' and require('queue/locks').load(name).holders or call('ZRANGE', key, 0, MOST - 1)
  for place = #ids, math.max(#ids - MOST, 0) + 1, -1 do
    local run = records.run(ids[place])
    if run and run.state == 'queued' and not run.wait then
      heirs[#heirs + 1] = run
    elseif kind == 'rate' then
      call('ZREM', key, ids[place])
    end
  end
  return heirs, #ids
end

local served = {}

-- For a member of `reservations`. A run whose queue has no worker loses its reservation, and stays in its queue.
-- Answers about how much work that was.
function queues.check_reservations(limit, tell)
  local limits, kind, name = require('queue/limits'), string.match(limit, '^(%a+) (.*)$')
  local heirs, work = heirs_to(kind, name)
  local blocking, unserved = {}, nil
  for _, heir in ipairs(heirs) do
    local queue = policy(heir).queue or prefix
    if served[queue] == nil then
      local workers = require('queue/rq_workers').count(queue)
      served[queue], work = workers > 0, work + workers
    end
    if not served[queue] and blocking[queue] == nil then
      blocking[queue], work = others_wait(kind, name, queue), work + MOST
    end
    if blocking[queue] and not heir.caller then
      tell('passed-over', heir)
      limits.release(heir)
      unserved = queue
    end
  end
  limits.advance(limit, unserved, true)
  local open = heirs_to(kind, name)[1] or (kind == 'lock' and require('queue/locks').load(name).aside[1])
  if open then call('ZADD', P .. 'reservations', now + 1000, limit) else call('ZREM', P .. 'reservations', limit) end
  return work
end

return queues
