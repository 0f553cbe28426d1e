-- What a ticker does when time has run out for something, in bounded amounts. With no ticker, workers do it.
-- Takes:   process (the ticker, to report it alive), mark; `timers_only`, between the whole sweeps
-- Answers: a chore (what, name, run) for each thing done, and whether there is more to do; `mark`; and `changes`
--          and `roster`, which tell a ticker whether its copy is in step
local staging, records = require('core/staging'), require('core/records')

local MOST = SHARED.BATCH
local reply = { chores = {}, more = false }

-- `about` is a run or an owner.
local function tell(what, about)
  table.insert(reply.chores, { what = what, name = about.schedule or about.task, run = about.id })
end

local function ripe(key)
  local members = call('ZRANGEBYSCORE', P .. key, '-inf', now, 'LIMIT', 0, MOST)
  reply.more = reply.more or #members == MOST
  return members
end

local function is_spent()
  reply.more = reply.more or staging.is_spent()
  return staging.is_spent()
end

-- Takes each ripe member out of a set and hands it to the function for its first word, or to `run` if it has only one.
local function fire(key, handlers)
  for _, member in ipairs(ripe(key)) do
    if is_spent() then return end
    staging.on_failure('ZADD', P .. key, 'NX', now, member)
    call('ZREM', P .. key, member)
    local kind, name = string.match(member, '^(%a+) (.*)$')
    local handle = handlers[kind or 'run']
    if handle then handle(name or member, member) end
  end
end

local function advance_limit(_, limit)
  require('queue/limits').advance(limit)
end

local function fire_timers()
  fire('timers', {
    lock = advance_limit,
    rate = advance_limit,
    both = advance_limit,
    task = advance_limit,
    unpause = function(field)
      if require('queue/pauses').lift_if_due(field) then tell('resumed', { task = field }) end
    end,
    resume = function(id)
      if require('schedules/pauses').resume_if_due(id) then tell('resumed', { schedule = id }) end
    end,
    descendants = function(id) require('steps/pauses').release(id) end,
    deadline = function(id)
      local run = records.run(id)
      if not (run and run.expires) then return end
      require('runs/cancelling').miss_deadline(run)
      tell('missed', run)
    end,
    run = function(id)
      local run = records.run(id)
      if not (run and run.wait == 'time') then return end
      require('queue/placement').send_when_due(run)
      tell('due', run)
    end,
  })
  fire('retrying', {
    run = function(id)
      local run = records.run(id)
      if not (run and run.state == 'retrying') then return end
      require('runs/retries').end_backoff(run)
      tell('requeued', run)
    end,
  })
  fire('suspended', {
    run = function(id)
      local run = records.run(id)
      if not (run and run.state == 'waiting') then return end
      require('steps/suspension').go_on_and_review(run)
      if run.state == 'queued' then tell('due', run) end
    end,
  })
end

local function expire()
  fire('expiring', {
    rate = function(key) require('queue/rates').forget(key) end,
    delivered = function(token) staging.set('delivered', token, false) end,
    outbox = function(name) staging.set('outboxes', name, false) end,
    list = function(key) call('DEL', P .. key) end,
    syncing = function(group) call('DEL', require('schedules/sync_turns').key(group)) end,
    route = function(digest) call('DEL', P .. 'route:' .. digest, P .. 'told:' .. digest) end,
    key = function(field) require('runs/keys').forget_outline(field) end,
    history = function(words)
      local ending, label = string.match(words, '^(%a+) (.*)$')
      local owner = require('core/owners').labelled(label)
      require('history/aging').expire(records.owner(owner), ending)
    end,
  })
  reply.more = reply.more or call('ZCOUNT', P .. 'expiring', '-inf', now) > 0
end

-- A pause in the sweeps may be an outage of Redis, during which no worker could renew its lease. `back` is
-- when the last long pause ended; `blink` counts brief ones too, which only a short lease would not survive.
local function note_pause()
  local meta = call('HMGET', P .. 'meta', 'swept', 'back', 'blink', 'stepped', 'checked')
  local pause = now - (tonumber(meta[1]) or 0)
  reply.stepped, reply.checked = meta[4] or nil, meta[5] or nil
  if pause < -SHARED.CLOCK_STEP then
    reply.stepped, pause = string.format('%d %d', now, -pause), math.huge
    staging.set('meta', 'stepped', reply.stepped)
    tell('clock-step', NONE)
  end
  local back, blink = pause > 3000 and now or tonumber(meta[2]) or now, pause > 1500 and now or tonumber(meta[3]) or now
  staging.set('meta', 'swept', now)
  staging.set('meta', 'back', back)
  staging.set('meta', 'blink', blink)
  return back, blink
end

local function end_leases(back, blink)
  local room = MOST
  for _, holder in ipairs(ripe('leases')) do
    local leases = require('runs/leases')
    local lease = (parse(staging.get('lanes', holder)) or select(2, leases.work_in(holder, 0)) or NONE).lease or SHARED.LEASE
    local grace = (lease < 6000 and blink or back) + lease
    if grace > now then
      require('runs/lapses').put_off(holder, grace)
    else
      local lost, all = require('runs/lapses').expire(holder, room)
      for _, run in ipairs(lost) do tell('lost', run) end
      room = room - #lost
      if not all then reply.more = true; return end
    end
  end
end

local function forget_schedules()
  for _, id in ipairs(ripe('forget')) do
    if is_spent() then return end
    local state = records.state(id)
    call('ZREM', P .. 'forget', id)
    if state and (state.removed or (state.succeeded_last and not state.next and not require('runs/activity').is_busy(state))) then
      if not state.removed then tell('forgotten', state) end
      if require('schedules/removal').remove(id, false) then reply.more = true; return end
    end
  end
end

return require('core/transaction')(function()
  staging.go_on_when_full()
  if request.timers_only then
    fire_timers()
    forget_schedules()
    reply.more = (require('queue/timers').first() or math.huge) <= now
    return reply
  end
  local processes = require('upkeep/processes')
  if request.process then reply.mark = processes.report_alive(request.process) end
  for _, name in ipairs(ripe('alive')) do processes.report_gone(name) end
  if request.process then staging.set('meta', 'ticked', now) end
  local back, blink = note_pause()
  fire_timers()
  end_leases(back, blink)
  forget_schedules()
  expire()
  if paused then reply.more = require('queue/pauses').excuse_schedules() or reply.more end
  for _, queue in ipairs(ripe('busy_queues')) do require('upkeep/queues').check(queue, tell) end
  require('core/receipts').drop_old()
  require('runs/lapses').drop_records()
  require('monitoring/durations').find_unlimited()
  require('queue/names').keep_some()
  require('upkeep/retention').drop_old()
  reply.changes, reply.roster = unpack(call('HMGET', P .. 'meta', 'changes', 'roster'))
  return reply
end)
