-- Ends a worker process's attempts and gives it more, in one round trip. An outcome counts only for the attempt
-- that is in its lane now, and a lane that is offered while it has work is given that work again.
-- Takes:   holder, lease, and `lanes` if it has more than one; reports (see `take_report` in attempts.lua);
--          `free`, the lanes to fill; then `claim`, the one run that a stock worker has popped; or queues, with
--          any weights and the holder's `turn` among them. `notices`: look for those too. `count`: count the backlog.
--          `isolated`: take only runs that are isolated, beside `company` attempts that allow a `crowd` of so many
-- Answers: `ended`, for each report (state, or 'stale' if the lease had passed on; retry_at; notice, if it failed for
--          good); `taken`, each with its lane and one of run, job and notice; `more` if the search was cut short;
--          `backlog`
--@include transaction
--@include gathering
--@include staging
--@include records
--@include attempts
--@include definitions
--@include history
--@include leases
--@include lines
--@include output
--@include results
--@include rq
--@include stats
-- What a lone success and the next start call:
--@eager parse answer raw_text write discard stage read_field write_in_batches write_staged transact locate commit finish
--@eager parse_state parse_run load_state save_state state_of load_record load_run save_run forget_run stage_records
--@eager policy queue_of is_task add_to_stats write_stats observe watch_afresh is_busy review_schedule move_lines
--@eager queue_key job_key job_of run_of_job definition_of lane_name fill_lane work_in split_run_id packed_line add_to_pack
--@eager latest_key add_to_totals history_limit add_success add_to_history note_latest note_start end_run
--@eager start_attempt end_attempt take_report report give_run start pop take_from take_with all_queues fill_lanes

local holder, reply = request.holder, { ended = {}, taken = {} }
local taken, kept = reply.taken, {}
local steps, bytes, locked = 0, 0, false

-- The holder may have sent this report before, and not had the answer.
local function answer_again(each, ended)
  local run = load_run(each.run)
  local try = run and run.tries and run.tries[each.attempt]
  if try and try.worker == holder and try.finished and try.error == each.error then
    ended.state = run.state
    return not work_in(holder, each.lane) and described(run)
  end
end

local function report(each)
  local failing = each.result ~= 'succeeded' and each.run and work_in(holder, each.lane)
  local hooks = failing and described(failing) -- ending the run may delete its definition
  local ended = take_report(holder, each, end_attempt, each.job and set_aside)
  if ended.state == 'stale' then hooks = answer_again(each, ended) end
  if ended.state == STATE.failed and hooks then ended.notice, kept[each.lane] = hooks, true end
  if ended.state ~= STATE.succeeded or not (runs[each.run] or just_packed[each.run]) then needs_receipt = true end
  return ended
end

local function take_notice(lane, queue)
  local text = call('LPOP', P .. 'notices:' .. queue)
  local run = parse(text)
  if run then
    undo[#undo + 1] = { 'LPUSH', P .. 'notices:' .. queue, text }
    taken[#taken + 1] = { lane = lane, notice = not run.job and described(run) or nil, queue = queue, job = run.job, died = run.died }
    keep_receipt()
  end
  return run
end

-- The end of a run that was cut short must not follow the pings of the run that has replaced it. It needs no lane.
local function take_waiting_pings(lane, queue)
  for _ = 1, 10 do
    local first = parse(call('LINDEX', P .. 'notices:' .. queue, 0))
    if not (first and first.ping_url) then return end
    take_notice(lane, queue)
  end
end

local function give_run(lane, run)
  local state = state_of(run)
  local definition = definition_of(run, state)
  local last_result = state.has_result and read_field('results', last_result_field(run.schedule)) or nil
  bytes, kept[lane] = bytes + #definition + (last_result and #last_result or 0), true
  locked = locked or policy(run).lock
  if #run.tries == 1 and string.find(definition, '"ping_url":', 1, true) then
    run.pinged = true
    take_waiting_pings(lane, queue_of(run))
  end
  taken[#taken + 1] = { lane = lane, run = run.id, schedule = run.schedule, slot = run.slot, attempt = #run.tries,
    last_success = state.success, last_result = last_result, crowd = run.crowd, definition = definition }
  if run.trace then taken[#taken].trace = run.trace end
  if run.nominal or run.upstream then
    local work = taken[#taken]
    work.nominal, work.released, work.upstream = run.nominal, run.released, run.upstream and read_field('results', upstream_field(run.id)) or nil
    bytes = bytes + #(work.upstream or '')
  end
end

local function give_job(lane, queue, job)
  kept[lane], taken[#taken + 1] = true, { lane = lane, queue = queue, job = job }
end

local function start(lane, run)
  if not (run and run.state == STATE.queued and not run.wait and start_attempt(run, holder, lane, request.lease)) then
    return false
  end
  give_run(lane, run)
  return true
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

-- Answers the run at the head of a queue, or nil and the id of a job that is none.
local function pop(queue)
  -- A run that was taken just now may have made way for the next in its line.
  local id = call('LPOP', queue_key(queue)) or (move_lines() and call('LPOP', queue_key(queue)))
  if not id then return nil end
  undo[#undo + 1] = { 'LPUSH', queue_key(queue), id }
  local run = load_run(run_of_job(id))
  if run then undo[#undo] = nil end -- it is among the suspects
  return run, id
end

local looked = {}
local function pop_ahead(queue)
  if not looked[queue] then
    looked[queue] = true
    if not (look_ahead(queue, math.max(#request.free - #taken, 1)) or move_lines()) then return nil end
  end
  local run = pop_known_run(queue)
  if run then return run end
  return pop(queue)
end

local function take_from(lane, queue)
  while steps < 2 * SHARED.BATCH do
    local run, id
    if gathered and not request.weights then run, id = pop_ahead(queue) else run, id = pop(queue) end
    if not (run or id) then return false end
    steps = steps + 1
    if run then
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

-- Answers a place among the open queues, and a point for the next choice, which is again evenly spread.
local function choose_by_weight(open, point)
  local total, place = 0, 1
  for _, index in ipairs(open) do total = total + request.weights[index] end
  point = point * total
  while place < #open and point >= request.weights[open[place]] do
    point, place = point - request.weights[open[place]], place + 1
  end
  return place, point / request.weights[open[place]]
end

-- Tries the queues in order, or by weight. `open` has those that may have more, and loses any that is found empty.
-- Steps of the golden ratio spread a holder's turns evenly over the weights, with no state to keep.
local function take_with(take, lane, open)
  local place, point = 1, ((request.turn or 0) + #taken) * 0.6180339887498949 % 1
  while open[1] do
    if request.weights then place, point = choose_by_weight(open, point) end
    if take(lane, request.queues[open[place]]) then return true end
    table.remove(open, place)
  end
  return false
end

local function all_queues()
  local open = {}
  for index = 1, #request.queues do open[index] = index end
  return open
end

-- Answers true if the search was cut short.
local function fill_lanes()
  local notices, queues = request.notices and not request.isolated and all_queues(), not request.isolated and all_queues()
  local apart = (request.isolated or (request.notices and not request.lanes)) and all_queues()
  for _, lane in ipairs(request.free) do
    if bytes > SHARED.BATCH_BYTES then return true end
    if not (kept[lane] or (notices and take_with(take_notice, lane, notices)) or (apart and take_with(take_apart, lane, apart))
      or (queues and take_with(take_from, lane, queues))) then
      break
    end
  end
  return steps >= 2 * SHARED.BATCH or nil
end

-- The answer that handed this work out was lost.
local function give_again()
  for _, lane in ipairs(lanes_in_use(holder, request.free)) do
    go_on_when_full()
    local run, queue, job = work_in(holder, lane)
    if run then give_run(lane, run) elseif job then give_job(lane, queue, job) else fill_lane(holder, lane, false) end
  end
end

local function prepare_for_a_batch()
  go_on_when_full() -- gathered writes go out in any order, so the pop may not be the first
  gather_writes()
  if not request.reports[1] then return end
  if request.reports[20] then make_lanes_quick_to_find() end
  local lanes, ids = {}, {}
  for index, each in ipairs(request.reports) do lanes[index], ids[#ids + 1] = lane_name(holder, each.lane), each.run end
  fetch('held', lanes)
  fetch_runs(ids)
  fetch_packs(ids)
end

return transact(function()
  -- With one lane, the records themselves tell what a success and the next attempt were answered.
  if not request.lanes then needs_receipt = false end
  stats_can_wait = true
  if ARGV[7] then look_for_room(#request.reports) end
  if request.reports[2] or request.free[2] then prepare_for_a_batch() end
  for index, each in ipairs(request.reports) do reply.ended[index] = report(each) end
  move_lines()
  local freed = not request.lanes and staged.held and staged.held[holder] == false
  if not freed then give_again() end

  if not request.claim then
    reply.more = fill_lanes()
  elseif request.free[1] and not kept[0] then
    start(0, load_run(request.claim))
  end

  if taken[1] and (request.lanes or not (taken[#taken].notice or taken[#taken].died)) then
    -- A lane that has just been freed has a lease, which its supervisor renews. A lock's deadline counts from now.
    if locked or not freed then extend_lease(holder, request.lease) end
    if request.lanes then stage('lanes', holder, encode({ count = request.lanes, lease = request.lease })) end
  elseif freed then
    end_lease(holder)
  end
  if request.count and taken[1] then
    reply.backlog = 0
    for _, queue in ipairs(request.queues) do reply.backlog = reply.backlog + call('LLEN', queue_key(queue)) end
  end
  return reply
end)
