-- What a ticker does when time has run out for something, in bounded amounts.
-- Takes:   process (the ticker, to report it alive); `timers_only`, between the whole sweeps
-- Answers: a chore (what, schedule, run) for each thing done, and whether there is more to do
--@include transaction
--@include gathering
--@include staging
--@include records
--@include attempts
--@include endings
--@include history
--@include keys
--@include leases
--@include lines
--@include locks
--@include pauses
--@include placing
--@include processes
--@include rates
--@include removal
--@include rq
--@include rq_workers
--@include shelves
--@include stats
--@include turns

local MOST = 100
local chores, more, stepped, checked = {}, false, nil, nil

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
    local run = not string.find(id, ' ', 1, true) and load_run(id)
    undo[#undo + 1] = { 'ZADD', P .. 'timers', 'NX', now, id }
    call('ZREM', P .. 'timers', id)
    if string.sub(id, 1, 7) == 'resume ' then
      if end_pause(string.sub(id, 8)) then tell('resumed', string.sub(id, 8)) end
    elseif string.find(id, ' ', 1, true) then
      advance_line(id)
    elseif run and run.wait == 'time' then
      place_run(run)
      tell('due', run.schedule, id)
    elseif run and run.state == STATE.retrying then
      end_backoff(run)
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
  local meta = call('HMGET', P .. 'meta', 'swept', 'back', 'blink', 'stepped', 'checked')
  local pause, back, blink = now - (tonumber(meta[1]) or 0), meta[2], meta[3]
  stepped, checked = meta[4] or nil, meta[5] or nil
  if pause < -SHARED.CLOCK_STEP then
    stepped, pause = string.format('%d %d', now, -pause), math.huge
    stage('meta', 'stepped', stepped)
    tell('clock-step')
  end
  back, blink = pause > 3000 and now or tonumber(back) or now, pause > 1500 and now or tonumber(blink) or now
  stage('meta', 'swept', now)
  stage('meta', 'back', back)
  stage('meta', 'blink', blink)

  local room, died = MOST, { result = 'lost', error = 'The worker stopped renewing its lease: it died or was cut off.' }
  local left = { result = 'interrupted', error = 'Stopped because its worker was shutting down.' }
  for _, holder in ipairs(ripe('leases')) do
    local lease = (parse(read_field('lanes', holder)) or work_in(holder, 0) or NO_POLICY).lease or SHARED.LEASE
    local grace = (lease < 6000 and blink or back) + lease
    if grace > now then
      extend_lease(holder, grace - now)
    else
      local lost, all = abandon(holder, call('EXISTS', P .. 'leaving:' .. holder) == 1 and left or died, room)
      for _, run in ipairs(lost) do tell('lost', run.schedule, run.id) end
      room = room - #lost
      if not all then more = true; return end
    end
  end
end

-- Whether a run on another queue waits in this line, or may: only the start of a long one is read.
local function others_wait(kind, name, queue)
  local line = call('ZRANGE', line_of(kind, name), 0, MOST)
  for _, id in ipairs(line) do
    local run = load_run(id)
    if run and (run.caller or queue_of(run) ~= queue) then return true end
  end
  return #line > MOST
end

-- Some of the queued runs that have been offered a lock's permit or promised a start.
local function heirs_to(kind, name)
  local heirs = {}
  local ids = kind == 'lock' and load_lock(name).holders or call('ZRANGE', promises_of(name), 0, MOST - 1)
  for place = #ids, math.max(#ids - MOST, 0) + 1, -1 do
    local run = load_run(ids[place])
    if run and run.state == STATE.queued and not run.wait then
      heirs[#heirs + 1] = run
    elseif kind == 'rate' then
      call('ZREM', promises_of(name), ids[place])
    end
  end
  return heirs, #ids
end

-- An offer to a run whose queue has no worker passes on. That run stays in its queue.
local function check_offers()
  local room, served = 10 * MOST, {}
  for _, limit in ipairs(ripe('offers')) do
    local kind, name = string.match(limit, '^(%a+) (.*)$')
    local heirs, count = heirs_to(kind, name)
    local blocking, unserved = {}, nil
    for _, heir in ipairs(heirs) do
      local queue = queue_of(heir)
      if served[queue] == nil then
        local stock, ours = count_workers(queue)
        served[queue], room = stock + ours > 0, room - stock - ours
      end
      if not served[queue] and blocking[queue] == nil then
        blocking[queue], room = others_wait(kind, name, queue), room - MOST
      end
      if blocking[queue] and not heir.caller then
        tell('passed-over', heir.schedule, heir.id)
        give_up_limits(heir)
        unserved = queue
      end
    end
    advance_line(limit, unserved, true)
    local open = heirs_to(kind, name)[1] or (kind == 'lock' and load_lock(name).aside[1])
    if open then call('ZADD', P .. 'offers', now + 1000, limit) else call('ZREM', P .. 'offers', limit) end
    room = room - count
    if room <= 0 then return end
  end
end

-- `expiring` has the ids of runs, and words such as 'rate KEY' for all else.
local function expire()
  for _, member in ipairs(ripe('expiring')) do
    local kind, name = string.match(member, '^(%a+) (.*)$')
    local run = not kind and load_run(member)
    undo[#undo + 1] = { 'ZADD', P .. 'expiring', 'NX', now, member }
    call('ZREM', P .. 'expiring', member)
    if run and run.shelf then
      if run.kept_until <= now then drop_shelved(run, state_of(run)) else index_shelved(run) end
    elseif kind == 'rate' then
      forget_rate(name)
    elseif kind == 'key' then
      forget_outline(name)
    elseif kind == 'shelves' and load_state(name) then
      trim_shelves(name, load_state(name))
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
-- Answers true if there is more to do.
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
  return true
end

local function check_queues()
  for _, queue in ipairs(ripe('busy_queues')) do
    local unfinished = refill_queue(queue)
    if call('EXISTS', P .. 'queued:' .. queue) == 1 then
      call('ZADD', P .. 'busy_queues', unfinished and now or now + 900, queue)
    else
      after_commit('ZREM', P .. 'busy_queues', queue)
      if (tonumber(read_field('queues', queue)) or 1) <= 0 then stage('queues', queue, false) end
    end
    more = more or unfinished or false
  end
end

return transact(function()
  go_on_when_full()
  gather_writes()
  if request.timers_only then
    fire_timers()
    forget_schedules()
    return { chores = chores, more = more }
  end
  if request.process then report_alive(request.process) end
  for _, name in ipairs(ripe('alive')) do report_gone(name) end
  check_offers()
  fire_timers()
  end_leases()
  forget_schedules()
  expire()
  move_lines() -- before any queue is found to be empty
  check_queues()
  drop_old_receipts()
  add_up_stats()
  return { chores = chores, more = more, stepped = stepped, checked = checked }
end)
