-- Ends a worker process's attempts and gives it more, in one round trip. One attempt is a batch of one. An outcome
-- counts only for the attempt that is in its lane now, and a lane that is offered while it has work gets that again.
-- Takes:   holder, lease, and `lanes` if it has more than one; reports (see `take_report` in attempts.lua);
--          `free`, the lanes to fill; queues, with any weights and the holder's `turn` among them. `stock`: it works
--          for a stock RQ worker, and takes only runs. `notices`: look for those too. `count`: count the backlog.
--          `isolated`: take only isolated runs, beside `company` attempts that allow a `crowd` of so many.
--          `hooks`: it has failure hooks, and reports each lane in which it has `called` a run's. `again`: an earlier
--          request may have been answered. `tasks`: those of the `lacking` that it has. `batch`, a number: it starts
--          one attempt at a time, and its further lanes are only for runs of the `brief` tasks. See prefetch.lua
-- Answers: `ended`, for each report (state, or 'stale' if the lease had passed on; retry_at; notice, if it failed for
--          good), unless the first ones were as much as one call should do; `taken`,
--          each with its lane and one of run, job and notice; `more` if the search was cut short;
--          `backlog`; `lacking`, the queues and tasks that have runs which other workers have left
local staging, records, lines = require('core/staging'), require('core/records'), require('queue/lines')
local attempts, leases = require('runs/attempts'), require('runs/leases')

local MOST_STEPS = 2 * SHARED.BATCH
local holder, reply = request.holder, { ended = {}, taken = {} }
local is_shared = request.lanes and not request.batch
local taken, in_use, steps, bytes, needs_lease = reply.taken, {}, 0, 0, false

-- With one lane, the records themselves can tell again what a success and the next attempt were answered.
local repeatable = not request.lanes
-- In a batch: its first run is one that others may follow, and nothing else has come in between.
local prefetching = false

local function hold_for_hooks(lane, run)
  if not (request.hooks and run.state == 'failed' and not run.ping_url) then return end
  require('runs/notices').hold(holder, lane, run)
  needs_lease = true
end

local function report(each)
  if each.called then
    require('runs/notices').release(holder, each.lane, each.called, each.undone)
    repeatable = false
    return { state = 'done' }
  end
  local run = each.result ~= 'succeeded' and select(2, leases.work_in(holder, each.lane))
  local hooks = run and require('runs/results').describe(run) -- its end may delete its definition
  local ended = attempts.take_report(holder, each, attempts.finish, each.job and require('queue/rq').reject)
  if ended.state == 'stale' then
    -- The holder may have sent this report before, and not had the answer.
    local known = require('history/history').find(each.run)
    local try = known and known.tries and known.tries[each.attempt]
    local again = try and try.worker == holder and try.finished and try.error == each.error
    ended.state, hooks = again and known.state or 'stale', again and not run and require('runs/results').describe(known)
  end
  if ended.state == 'failed' and hooks and not hooks.run.called_off then
    ended.notice, in_use[each.lane] = hooks, true
    hold_for_hooks(each.lane, hooks.run)
  end
  local deleted = records.deleted[each.run or '']
  repeatable = repeatable and ended.state == 'succeeded' and (not deleted or deleted.packed)
  return ended
end

local function take_notice(lane, queue, pings_only)
  local notice = require('runs/notices').take(queue, lane, pings_only)
  if notice and notice.notice then hold_for_hooks(lane, notice.notice.run) end
  taken[#taken + 1] = notice
  if notice and not pings_only then in_use[lane] = true end
  return notice
end

local function give_run(lane, run)
  local owner = records.owner(run)
  local definition = require('schedules/definitions').of(run, owner)
  local work = { lane = lane, run = run.id, name = run.schedule or run.task, slot = run.slot, attempt = #run.tries,
    last_success = owner.success and math.min(owner.success, run.slot), definition = definition, fenced = leases.is_fenced(run),
    declared = policy(run).declared and run.policy }
  if owner.has_result or run.trace or run.crowd or run.nominal or run.upstream then
    local results = require('runs/results')
    work.last_result, work.upstream = owner.has_result and results.last(owner) or nil, results.upstream(run)
    work.trace, work.crowd, work.nominal, work.released = run.trace, run.crowd, run.nominal, run.released
    bytes = bytes + #(work.last_result or '') + #(work.upstream or '')
  end
  work.level = run.level
  if run.steps or run.cursor then
    local past, size = require('steps/steps').past(run)
    work.past, bytes = past, bytes + size
  end
  if #run.tries == 1 and string.find(definition, '"ping_url":', 1, true) then
    run.pinged = true
    -- The end of a run that was cut short must not follow the pings of the run that has replaced it. It needs no lane.
    for _ = 1, 10 do
      if not take_notice(lane, policy(run).queue or prefix, true) then break end
    end
  end
  taken[#taken + 1], in_use[lane], needs_lease, bytes = work, true, true, bytes + #definition
end

local function give_job(lane, queue, job)
  taken[#taken + 1], in_use[lane], needs_lease = { lane = lane, queue = queue, job = job }, true, true
end

local function batch_is_full()
  return request.batch and not prefetching and next(in_use)
end

local function has_room()
  return steps < MOST_STEPS and not staging.is_spent() and not batch_is_full()
end

local function start(lane, run, line)
  local started = attempts.start(run, holder, lane, request.lease, line)
  if started then give_run(lane, run) end
  return started
end

-- A run that cannot join the batch ends it, so that the order holds.
local function start_in_batch(lane, run, line)
  local prefetch = require('runs/prefetch')
  local allowed = prefetch.allows(run, request.brief)
  local is_first, _, position = not prefetching, lines.head(line)
  if not (allowed or is_first) then
    prefetching = false
  elseif start(lane, run, line) then
    prefetching = allowed
    if allowed then prefetch.count_successes(run, taken[#taken]) end
    if not is_first then prefetch.mark(run, request.batch, position) end
    return true
  end
end

-- A run with a `crowd` has been in a process that crashed, or was killed, and may share the next with only so many.
local function take_isolated(lane, queue)
  while has_room() and not (paused and require('queue/pauses').of('queue', queue)) do
    local id = call('ZRANGE', P .. 'isolated:' .. queue, 0, 0)[1]
    local run = records.run(id)
    local crowd = math.min(run and run.crowd or math.huge, request.crowd or math.huge)
    if not id or (request.company or 0) + #taken >= crowd then return false end
    call('ZREM', P .. 'isolated:' .. queue, id)
    steps = steps + 1
    if run and run.isolated and start(lane, run) then
      request.crowd = crowd
      return true
    end
  end
end

local function take_run(lane, queue)
  while has_room() do
    local line, run = require('queue/choice').next(queue, request.batch and not prefetching and 1 or #request.free - #taken)
    if not line then return false end
    steps = steps + 1
    if run and run.crowd and is_shared then
      require('queue/placement').leave(run)
      run.isolated = true
      require('queue/placement').enter(run, 'queued')
    elseif run and (request.brief and start_in_batch or start)(lane, run, line) then
      queue.served = line.name
      return true
    end
    if not (has_room() or batch_is_full()) then queue.served = line.name end -- so that a key with many lines to set aside delays no other
  end
end

local function take_job(lane, name)
  while has_room() and not request.stock do
    local job = require('queue/tickets').pop_other(name)
    if not job then return false end
    steps = steps + 1
    if require('queue/rq').is_plain(job) then
      leases.fill(holder, lane, name .. ' ' .. job)
      give_job(lane, name, job)
      return true
    end
  end
end

-- Runs and the application's own RQ jobs take turns.
local function take_queued(lane, name)
  if paused and require('queue/pauses').of('queue', name) then return false end
  local queue = lines.queue(name)
  -- A lone entry is the ticket. Were it a plain job, that would wait only until a sweep has made a new ticket.
  if queue.has_only_a_ticket or (queue.ready and not request.stock and call('LLEN', RQ .. ':queue:' .. name) == 1) then
    lines.note(queue, 'has_only_a_ticket', true)
    if take_run(lane, queue) then return true end
    lines.note(queue, 'has_only_a_ticket', false)
  end
  local list = require('queue/tickets').look(name)
  if prefetching and list.jobs[1] then prefetching = false end
  if not has_room() then return false end
  if list.jobs[1] and (queue.job_next or (list.first == list.jobs[1] and list.tickets[1])) then
    queue.job_next = nil
    lines.count(queue)
    if take_job(lane, name) then return true end
  end
  if take_run(lane, queue) then
    queue.job_next = list.jobs[1] and true
    return true
  end
  if list.tickets[1] then lines.count(queue) end
  return take_job(lane, name)
end

-- Tries the queues in order, or by weight. `open` has the places of those that may have more.
local function take_with(take, lane, open)
  local place, point = 1, (request.turn or 0) + #taken
  for tried = 0, #open - 1 do
    if request.weights then place, point = require('queue/weights').choose(open, point, tried == 0) end
    if take(lane, request.queues[open[place]]) then return true end
    table.remove(open, place)
  end
end

local function all_queues(wanted)
  local open = {}
  for index = 1, wanted and #request.queues or 0 do open[index] = index end
  return open
end

local function send_lacking()
  local room = #request.free
  for _, queue in ipairs(request.queues) do
    for _, task in ipairs(request.tasks) do room = room - require('queue/lacking').send(queue, task, room) end
  end
end

-- Answers true if the search was cut short.
local function fill_lanes()
  if request.tasks and lacking_tasks then send_lacking() end
  local looks_aside = request.notices and not (request.isolated or request.stock)
  local notices, queues = all_queues(looks_aside), all_queues(not request.isolated)
  local isolated = all_queues(request.isolated or (looks_aside and not is_shared))
  for _, lane in ipairs(request.free) do
    if bytes > SHARED.BATCH_BYTES or batch_is_full() then return true end
    if not (in_use[lane] or take_with(take_notice, lane, notices) or take_with(take_isolated, lane, isolated)
      or take_with(take_queued, lane, queues)) then
      break
    end
  end
  return not has_room() or nil
end

return require('core/transaction')(function()
  if raw_text(1) then require('runs/output').look_for_room(#request.reports) end
  staging.go_on_when_full()
  if request.lanes then require('core/read_ahead').exchange(holder, request.reports, request.free) end
  for index, each in ipairs(request.reports) do
    if staging.is_spent() then return reply end
    reply.ended[index] = report(each)
  end

  for _, lane in ipairs(request.free) do -- the answer that handed this work out was lost
    if request.again and not in_use[lane] then require('runs/notices').release(holder, lane, nil, true) end
    local work, run, queue, job = leases.work_in(holder, lane)
    if run then give_run(lane, run) elseif job then give_job(lane, queue, job) elseif work then leases.fill(holder, lane, false) end
  end
  reply.more = fill_lanes()

  if needs_lease then
    leases.extend(holder, request.lease)
    if request.lanes then staging.set('lanes', holder, encode({ count = request.lanes, lease = request.lease })) end
  elseif not request.lanes and request.reports[1] and not leases.work_in(holder, 0) then
    leases.give_up(holder)
    staging.set('lanes', holder, false)
  end
  if lacking_tasks then reply.lacking = require('queue/lacking').list() end
  if request.count and taken[1] then
    reply.backlog = 0
    for _, queue in ipairs(request.queues) do
      reply.backlog = reply.backlog + (lines.queue(queue).ready or 0) + #require('queue/tickets').look(queue).jobs
    end
  end
  return reply, repeatable and not staging.undo[1]
end)
