-- What a ticker does when time has run out for something, in bounded amounts.
-- Takes:   process (the ticker, to report it alive)
-- Answers: a chore (what, schedule, run) for each thing done, and whether there is more to do
--@include transaction
--@include staging
--@include records
--@include attempts
--@include endings
--@include history
--@include leases
--@include locks
--@include processes
--@include removal
--@include rq
--@include rq_workers
--@include stats
--@include turns

local MOST = 100
local chores, more = {}, false

local function tell(what, schedule, run)
  chores[#chores + 1] = { what = what, schedule = schedule, run = run }
end

local function ripe(key)
  local ids = call('ZRANGEBYSCORE', P .. key, '-inf', now, 'LIMIT', 0, MOST)
  more = more or #ids == MOST
  return ids
end

local function fire_timers()
  for _, id in ipairs(ripe('timers')) do
    local run = load_run(id)
    call('ZREM', P .. 'timers', id)
    if run and run.state == STATE.retrying then
      run.retry_at = nil
      push_to_queue(run)
      note_latest(run, state_of(run))
      tell('requeued', run.schedule, id)
    elseif run and run.expires then
      miss_deadline(run)
      tell('missed', run.schedule, id)
    end
  end
end

-- A pause in the sweeps may be an outage of Redis, during which no worker could renew its lease. `back` is
-- when the last long pause ended; `blink` counts brief ones too, which only a short lease would not survive.
local function end_leases()
  local swept, back, blink = unpack(call('HMGET', P .. 'meta', 'swept', 'back', 'blink'))
  local pause = now - (tonumber(swept) or 0)
  back, blink = pause > 3000 and now or tonumber(back) or now, pause > 1500 and now or tonumber(blink) or now
  stage('meta', 'swept', now)
  stage('meta', 'back', back)
  stage('meta', 'blink', blink)

  local room, outcome = MOST, { result = 'lost', error = 'The worker stopped renewing its lease: it died or was cut off.' }
  for _, holder in ipairs(ripe('leases')) do
    local lease = (parse(read_field('lanes', holder)) or work_in(holder, 0) or NO_POLICY).lease or SHARED.LEASE
    local grace = (lease < 6000 and blink or back) + lease
    if grace > now then
      extend_lease(holder, grace - now)
    else
      local lost, all = abandon(holder, outcome, room)
      for _, run in ipairs(lost) do tell('lost', run.schedule, run.id) end
      room = room - #lost
      if not all then more = true; return end
    end
  end
end

-- Whether a run on another queue waits for this lock, or may: only the start of a long line is read.
local function others_wait(lock, queue)
  local line = call('LRANGE', line_of(lock), 0, MOST)
  for _, id in ipairs(line) do
    local run = load_run(id)
    if run and queue_of(run) ~= queue then return true end
  end
  return #line > MOST
end

-- A lock that is on offer to a run whose queue has no worker passes on. That run stays in its queue.
local function check_offers()
  local room = 10 * MOST
  for _, lock in ipairs(ripe('offers')) do
    local heir = lock_owner(lock)
    if not heir or heir.state ~= STATE.queued then
      call('ZREM', P .. 'offers', lock)
    else
      call('ZADD', P .. 'offers', now + 1000, lock)
      local queue = queue_of(heir)
      local stock, ours = count_workers(queue)
      room = room - (stock + ours == 0 and MOST or stock + ours)
      if stock + ours == 0 and others_wait(lock, queue) then
        for _ = 1, MOST do
          tell('passed-over', heir.schedule, heir.id)
          heir = pass_lock(lock, queue)
          if not heir or queue_of(heir) ~= queue then break end
        end
        if heir and queue_of(heir) == queue then call('ZADD', P .. 'offers', now, lock); more = true end
      end
      if room <= 0 then return end
    end
  end
end

local function forget_schedules()
  for _, id in ipairs(ripe('forget')) do
    local state = load_state(id)
    call('ZREM', P .. 'forget', id)
    if state and (state.removed or (state.succeeded_last and not state.next and not is_busy(id))) then
      if not state.removed then tell('forgotten', id) end
      if remove_schedule(id, false) then more = true; return end
    end
  end
end

-- Only our workers look among the runs that are set apart.
local function is_apart(run)
  local queue = queue_of(run)
  return run.crowd and call('ZSCORE', P .. 'apart:' .. queue, run.id) and select(2, count_workers(queue)) > 0
end

-- Queues are first in, first out, so if the oldest run is still in its queue the others can wait for a look.
local function refill_queue(queue)
  local key = P .. 'queued:' .. queue
  for _ = 1, MOST do
    local id = call('ZRANGEBYSCORE', key, '-inf', now - 5000, 'LIMIT', 0, 1)[1]
    if not id then return end
    local run = load_run(id)
    if not run or run.state ~= STATE.queued or run.wait then
      call('ZREM', key, id)
    elseif still_queued(run) or is_apart(run) then
      return
    else
      push_again(run)
      tell('recovered', run.schedule, id)
    end
  end
  more = true
end

local function check_queues()
  local queues = call('HGETALL', P .. 'queues')
  for index = 1, #queues, 2 do
    local queue = queues[index]
    refill_queue(queue)
    if tonumber(queues[index + 1]) <= 0 and tonumber(read_field('queues', queue)) <= 0
      and call('EXISTS', P .. 'queued:' .. queue) == 0 then
      stage('queues', queue, false)
    end
  end
end

return transact(function()
  if request.process then report_alive(request.process) end
  for _, name in ipairs(ripe('alive')) do report_gone(name) end
  check_offers()
  fire_timers()
  end_leases()
  forget_schedules()
  check_queues()
  drop_old_receipts()
  add_up_stats()
  return { chores = chores, more = more }
end)
