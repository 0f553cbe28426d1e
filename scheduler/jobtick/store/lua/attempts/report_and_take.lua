-- Ends a worker process's attempts and gives it more, in one round trip. An outcome counts only for the attempt
-- that is in its lane now, and a lane that is offered while it has work is given that work again.
-- Takes:   holder, lease, and `lanes` if it has more than one; reports (see `take_report` in attempts.lua);
--          `free`, the lanes to fill; then `claim`, the one run that a stock worker has popped; or queues, with
--          any weights and the holder's `turn` among them. `notices`: look for those too. `count`: count the backlog.
--          `apart`: take only runs that are set apart, beside `company` attempts that allow a `crowd` of so many
-- Answers: `ended`, for each report (state, or 'stale' if the lease had passed on; retry_at; notice, if it failed for
--          good); `taken`, each with its lane and one of run, job and notice; `more` if the search was cut short;
--          `backlog`
--@include transaction
--@include staging
--@include records
--@include attempts
--@include definitions
--@include leases
--@include rq

local holder, reply = request.holder, { ended = {}, taken = {} }
local taken, kept = reply.taken, {}
local steps, bytes, leased = 0, 0, false

local function notice(run)
  return { run = run, definition = definition_of(run, state_of(run)) }
end

local function report(each)
  local run = each.run and work_in(holder, each.lane)
  local hooks = run and each.result ~= 'succeeded' and notice(run) -- ending the run may delete its definition
  local ended = take_report(holder, each, end_attempt)
  if ended.state == 'stale' and each.run then
    -- The holder may have sent this before, and not had the answer.
    local earlier = load_run(each.run)
    local try = earlier and earlier.tries and earlier.tries[each.attempt]
    if try and try.worker == holder and try.finished and try.error == each.error then
      ended.state, hooks = earlier.state, not work_in(holder, each.lane) and notice(earlier)
    end
  end
  if ended.state == STATE.failed and hooks then ended.notice, kept[each.lane] = hooks, true end
  return ended
end

local function give_run(lane, run)
  local state = state_of(run)
  local definition = definition_of(run, state)
  bytes, leased, kept[lane] = bytes + #definition, true, true
  taken[#taken + 1] = { lane = lane, run = run.id, schedule = run.schedule, slot = run.slot, attempt = #run.tries,
    last_success = state.success, crowd = run.crowd, definition = definition }
end

local function give_job(lane, queue, job)
  leased, kept[lane], taken[#taken + 1] = true, true, { lane = lane, queue = queue, job = job }
end

local function start(lane, run)
  if not (run and run.state == STATE.queued and not run.wait and start_attempt(run, holder, lane, request.lease)) then
    return false
  end
  give_run(lane, run)
  return true
end

local function pop(key)
  local item = call('LPOP', key)
  if item then undo[#undo + 1] = { 'LPUSH', key, item } end
  return item
end

local function take_notice(lane, queue)
  local run = parse(pop(P .. 'notices:' .. queue))
  if run then
    taken[#taken + 1] = { lane = lane, notice = notice(run) }
    keep_receipt()
  end
  return run
end

-- A run with a `crowd` has been in a process that crashed, or was killed, and may share the next with only so many.
local function take_apart(lane, queue)
  while steps < 2 * SHARED.BATCH do
    local id = call('ZRANGE', P .. 'apart:' .. queue, 0, 0)[1]
    local run = load_run(id)
    local crowd = math.min(run and run.crowd or math.huge, request.crowd or math.huge)
    if not id or (request.company or 0) + #taken >= crowd then return false end
    call('ZREM', P .. 'apart:' .. queue, id)
    steps = steps + 1
    if start(lane, run) then
      request.crowd = crowd
      return true
    end
  end
end

local function take_from(lane, queue)
  while steps < 2 * SHARED.BATCH do
    local id = pop(queue_key(queue))
    if not id then return false end
    steps = steps + 1
    local run = load_run(run_of_job(id))
    if run then
      undo[#undo] = nil -- it is among the suspects
      if run.crowd and request.lanes then
        call('ZADD', P .. 'apart:' .. queue, 'NX', now, run.id)
      elseif start(lane, run) then
        return true
      end
    elseif (call('HGET', job_key(id), 'data') or job_data()) ~= job_data() then
      fill_lane(holder, lane, queue .. ' ' .. id)
      give_job(lane, queue, id)
      return true
    end
  end
end

-- Tries the queues in order, or by weight. `open` holds those that may have more, and loses any that is found empty.
-- Steps of the golden ratio spread a holder's turns evenly over the weights, with no state to keep.
local function take_with(take, lane, open)
  local point = ((request.turn or 0) + #taken) * 0.6180339887498949 % 1
  while open[1] do
    local place = 1
    if request.weights then
      local total = 0
      for _, index in ipairs(open) do total = total + request.weights[index] end
      point = point * total
      while place < #open and point >= request.weights[open[place]] do
        point, place = point - request.weights[open[place]], place + 1
      end
      point = point / request.weights[open[place]]
    end
    if take(lane, request.queues[open[place]]) then return true end
    table.remove(open, place)
  end
  return false
end

local function all_queues(wanted)
  local open = {}
  for index = 1, wanted and #request.queues or 0 do open[index] = index end
  return open
end

local function fill_lanes()
  local notices, queues = all_queues(request.notices and not request.apart), all_queues(not request.apart)
  local apart = all_queues(request.apart or (request.notices and not request.lanes))
  for _, lane in ipairs(request.free) do
    if bytes > SHARED.BATCH_BYTES then return true end
    if not (kept[lane] or take_with(take_notice, lane, notices) or take_with(take_apart, lane, apart)
      or take_with(take_from, lane, queues)) then
      break
    end
  end
  return steps >= 2 * SHARED.BATCH
end

return transact(function()
  for index, each in ipairs(request.reports) do reply.ended[index] = report(each) end

  -- The answer that handed this work out was lost.
  for _, lane in ipairs(lanes_in_use(holder, request.free)) do
    go_on_when_full()
    local run, queue, job = work_in(holder, lane)
    if run then give_run(lane, run) elseif job then give_job(lane, queue, job) else fill_lane(holder, lane, false) end
  end

  if not request.claim then
    reply.more = fill_lanes()
  elseif request.free[1] and not kept[0] then
    start(0, load_run(request.claim))
  end

  if leased then
    extend_lease(holder, request.lease)
    if request.lanes then stage('lanes', holder, encode({ count = request.lanes, lease = request.lease })) end
  elseif request.reports[1] and not request.lanes and not read_field('held', holder) then
    end_lease(holder)
  end
  if request.count and taken[1] then
    reply.backlog = 0
    for _, queue in ipairs(request.queues) do reply.backlog = reply.backlog + call('LLEN', queue_key(queue)) end
  end
  return reply
end)
