-- A ticker's other duties, in bounded amounts. Safe to send twice.
-- Takes:   process (the ticker, to report it alive)
-- Answers: an event (what, schedule, run) for each thing done, and whether there is more to do
--@include attempts
--@include removal
--@include processes

local MOST = 100
local events, more = {}, false
local function tell(what, schedule, run)
  events[#events + 1] = { what, schedule, run }
end

local function ripe(key, time, most)
  local ids = call('ZRANGEBYSCORE', P .. key, '-inf', time, 'LIMIT', 0, most)
  more = more or #ids == most
  return ids
end

-- A pause in the sweeps may be an outage of Redis, during which no worker could renew its lease. `back` is
-- when the last long pause ended; `blink` counts brief ones too, which only a short lease would not survive.
local meta = call('HMGET', P .. 'meta', 'swept', 'back', 'blink')
local pause = now - (tonumber(meta[1]) or 0)
local back = pause > 3000 and now or tonumber(meta[2]) or now
local blink = pause > 1500 and now or tonumber(meta[3]) or now
call('HSET', P .. 'meta', 'swept', now, 'back', back, 'blink', blink)
if request.process then report_alive(request.process) end
for _, name in ipairs(ripe('alive', now, MOST)) do report_gone(name) end

for _, id in ipairs(ripe('timers', now, MOST)) do
  call('ZREM', P .. 'timers', id)
  local run = load_run(id)
  if run and run.state == 'retrying' then
    run.retry_at = nil
    push(run)
    note_latest(run, state_of(run))
    tell('requeued', run.schedule, id)
  elseif run and run.expires then
    miss_deadline(run)
    tell('missed', run.schedule, id)
  end
end

for _, holder in ipairs(ripe('leases', now, MOST)) do
  local run = held_by(holder)
  local lease = run and run.lease or 15000
  local grace = (lease < 6000 and blink or back) + lease
  if grace > now then
    call('ZADD', P .. 'leases', grace, holder)
  elseif abandon(holder, { result = 'lost', error = 'The worker stopped renewing its lease: it died or was cut off.' }) then
    tell('lost', run.schedule, run.id)
  end
end

-- Queues are first in, first out, so if the oldest run is still in its queue the others can wait for a look.
-- A run that a stock worker is just taking may be pushed again; only one of the two jobs can start it.
local queues = call('HGETALL', P .. 'queues')
for index = 1, #queues, 2 do
  local key = P .. 'queued:' .. queues[index]
  for count = 1, MOST do
    local id = call('ZRANGEBYSCORE', key, '-inf', now - 5000, 'LIMIT', 0, 1)[1]
    if not id then break end
    local run = load_run(id)
    if not run or run.state ~= 'queued' or run.wait then
      call('ZREM', key, id)
    elseif still_queued(run) then
      break
    else
      call('DEL', job_key(job_of(run)))
      push(run)
      tell('recovered', run.schedule, id)
    end
    more = more or count == MOST
  end
  if tonumber(queues[index + 1]) <= 0 and call('EXISTS', key) == 0 then call('HDEL', P .. 'queues', queues[index]) end
end

for _, id in ipairs(ripe('forget', now, MOST)) do
  local state = load_state(id)
  call('ZREM', P .. 'forget', id)
  if state and (state.removed or (state.succeeded_last and not state.next and not busy(id))) then
    if not state.removed then tell('forgotten', id) end
    if remove(id, false) then more = true; break end
  end
end

return answer({ events = events, more = more })
