-- Makes the indexes agree with the records, so that every active run has a holder, a place or a timer.
-- It goes over the suspects that failed scripts have named, and then over the next part of all runs, which finds
-- what was never named.
-- Answers: a chore (what, schedule, run) for each active run that it had to mend, and whether more suspects wait
--@include transaction
--@include staging
--@include records
--@include attempts
--@include callers
--@include deletion
--@include due_set
--@include durations
--@include failures
--@include history
--@include incidents
--@include leases
--@include lines
--@include packs
--@include pauses
--@include placing
--@include queues
--@include rates
--@include rq
--@include shelves
--@include tags
--@include turns

local chores, mended = {}, false

-- Adds a member that a sorted set lacks.
local function ensure(key, score, member)
  if call('ZSCORE', P .. key, member) then return end
  call('ZADD', P .. key, score, member)
  mended = true
end

local function ensure_holder(run)
  local holder = run.tries[#run.tries].worker
  if work_in(holder, run.lane or 0) == run then
    ensure('leases', now + (run.lease or SHARED.LEASE), holder)
    if policy(run).max_duration then ensure('limited', slow_at(run), run.id) end
  else
    end_orphaned_attempt(run, { result = 'lost', error = 'No worker held the attempt: its end was not recorded.' })
    mended = true
  end
end

local function ensure_place_in_line(run)
  local name = limit_name(run, run.wait)
  if not run.ticket then
    enter_line_anew(run)
    mended = true
  end
  if call('ZADD', line_of(run.wait, name), run.ticket, run.id) == 1 then mended = true end
  stir(run.wait, name)
end

-- A run that is in `queued:` is the sweep's concern, unless a script that failed may have popped it.
local function ensure_place_in_queue(run, suspect)
  local queue = queue_of(run)
  call('HSETNX', P .. 'queues', queue, '0')
  watch_queue(queue)
  if not call('ZSCORE', P .. 'queued:' .. queue, run.id)
    or (suspect and not (call('EXISTS', job_key(job_of(run))) == 1 and nearest_end(queue, job_of(run)))) then
    push_again(run, true)
    mended = true
  end
end

local function mend_active_run(run, suspect)
  mended = false
  ensure((run.wait == 'turn' and 'waiting:' or 'active:') .. run.schedule, run.slot, run.id)
  if run.expires and run.wait ~= 'time' then ensure('timers', run.expires + 1, run.id) end
  if run.caller and run.state ~= STATE.running then ensure('leases', now + SHARED.LEASE, waiting_lease(run)) end
  if run.state == STATE.running then
    ensure_holder(run)
  elseif run.state == STATE.retrying then
    local try = run.tries[#run.tries]
    if (try.finished or 0) > now + SHARED.CLOCK_STEP and run.retry_at then
      -- Its backoff began while Redis's clock was fast.
      run.retry_at, try.finished = now + run.retry_at - try.finished, now
      call('ZREM', P .. 'timers', run.id)
      save_run(run)
    end
    ensure('timers', run.retry_at or now, run.id)
  elseif run.wait == 'lock' or run.wait == 'rate' then
    ensure_place_in_line(run)
  elseif run.wait == 'time' then
    ensure('timers', run.released and run.due or run.slot, run.id)
  elseif run.wait == 'key' then
    local earlier = load_run(run.predecessor)
    if not (earlier and is_active(earlier)) then
      place_run(run)
      mended = true
    end
  elseif run.wait == 'turn' then
    call('ZREM', P .. 'active:' .. run.schedule, run.id)
    give_next_turn(run.schedule, state_of(run))
    mended = mended or not run.wait
  elseif not run.caller then
    ensure_place_in_queue(run, suspect)
  end
  if mended then chores[#chores + 1] = { what = 'repaired', schedule = run.schedule, run = run.id } end
end

local function mend_shelving(run, outline)
  local id, schedule, shelf = outline.id, outline.schedule, run and run.shelf
  if outline.shelf and outline.shelf ~= shelf then call('ZREM', shelf_key(schedule, outline.shelf), id) end
  if shelf then
    index_shelved(run)
  else
    call('ZREM', P .. 'expiring', id)
    call('ZREM', printed_of(schedule), id)
  end
  if run and run.unresolved then
    call('ZADD', failures_of(schedule), 'NX', run.ended or now, id)
  else
    call('ZREM', failures_of(schedule), id)
  end
end

-- Takes a run out of each place where its record does not put it. `outline` is the run as the failed script had it.
local function remove_strays(run, outline)
  local id, schedule = outline.id, outline.schedule
  local active, wait = run and is_active(run), run and run.wait
  if not active or wait == 'turn' then call('ZREM', P .. 'active:' .. schedule, id) end
  if wait ~= 'turn' then call('ZREM', P .. 'waiting:' .. schedule, id) end
  if not (active and (run.expires or run.retry_at or wait == 'time')) then call('ZREM', P .. 'timers', id) end
  if not (run and run.state == STATE.running) then call('ZREM', P .. 'limited', id) end
  local has_job = active and not run.wait and run.state ~= STATE.retrying
  for _, kind in ipairs({ 'lock', 'rate' }) do
    local name = limit_name(outline, kind)
    if name then
      if wait ~= kind or limit_name(run, kind) ~= name then call('ZREM', line_of(kind, name), id) end
      if kind == 'rate' and not (has_job and run.state == STATE.queued) then call('ZREM', promises_of(name), id) end
      check_soon(kind, name)
      stir(kind, name)
    end
  end
  mend_shelving(run, outline)
  if outline.pushes and not (has_job and run.pushes == outline.pushes) then
    call('DEL', job_key(job_of(outline)))
    local side = nearest_end(queue_of(outline), job_of(outline))
    if side then call('LREM', queue_key(queue_of(outline)), side, job_of(outline)) end
  end
  local listed = run and not run.shelf
  for _, packed in ipairs(packed_ids(schedule)) do listed = listed and packed ~= id end
  for _, ending in ipairs(SHARED.ENDINGS) do
    local key = P .. ending .. ':' .. schedule
    if not (listed and run.state == ending) then
      call('LREM', key, 0, id)
    elseif not call('LPOS', key, id) then
      local exists = load_schedule(schedule) or read_field('definitions', schedule)
      if exists then call('RPUSH', key, id) else delete_run(run, state_of(run)) end
    elseif call('LPOS', key, id, 'RANK', 2) then
      call('LREM', key, -1, id) -- the script was sent again, and added it again
    end
  end
end

local function mend_schedule(id)
  local state = load_state(id)
  if state and is_failing(state) then ensure('failing', now, id) else call('ZREM', P .. 'failing', id) end
  for _, ending in ipairs(state and NO_POLICY or SHARED.ENDINGS) do call('ZREM', latest_key(ending), id) end
  if is_task(id) then
    if state then ensure('tasks', 0, id) else call('ZREM', P .. 'tasks', id) end
  elseif not read_field('definitions', id) then
    if not state or state.removed then
      call('ZREM', P .. 'due', id)
      call('ZREM', P .. 'watched', id)
    end
    if state and state.removed then ensure('forget', now, id) end
  elseif state then
    place_in_due_set(id, state)
    index_tags(id, state)
    time_pause(id, state)
    if state.group then call('SADD', P .. 'group:' .. state.group, id) end
    if policy(state).alert_after then watch_afresh(id, state) end
  end
  if state then review_schedule(id, state) end
end

-- Runs come first, since a schedule's turn depends on its sets being right. Answers whether more are waiting.
local function mend_suspects()
  local found = call('HSCAN', P .. 'suspects', read_field('meta', 'suspects_at') or 0, 'COUNT', 50)
  local schedules = {}
  for index = 1, #found[2], 2 do
    local field, outline = found[2][index], parse(found[2][index + 1])
    local kind, id = string.match(field, '^(%a+):(.*)$')
    stage('suspects', field, false)
    local run = kind == 'run' and load_run(id)
    if kind == 'schedule' then
      schedules[id] = true
    elseif run or outline then
      remove_strays(run, outline or run)
      if run and is_active(run) then mend_active_run(run, true) end
      schedules[(run or outline).schedule] = true
    end
  end
  for id in pairs(schedules) do mend_schedule(id) end
  stage('meta', 'suspects_at', found[1])
  return found[1] ~= '0' or found[2][1] ~= nil
end

-- Only active runs are decoded. Quotes inside JSON text are escaped, so no user's text can look like the field.
local function check_some_runs()
  local found = call('HSCAN', P .. 'runs', read_field('meta', 'runs_at') or 0, 'COUNT', SHARED.RUNS_CHECKED)
  stage('meta', 'runs_at', found[1])
  for index = 1, #found[2], 2 do
    local text = found[2][index + 1]
    local _, at = string.find(text, '"state":"', 1, true)
    local run = at and ACTIVE[string.match(text, '^%a*', at + 1)] and load_run(found[2][index])
    if run and is_active(run) then mend_active_run(run, false) end
  end
end

local function tidy_a_queue()
  local queue, place = unpack(call('HSCAN', P .. 'littered', 0, 'COUNT', 10)[2], 1, 2)
  if queue then stage('littered', queue, drop_dead_ids(queue, tonumber(place))) end
end

return transact(function()
  go_on_when_full()
  local more = mend_suspects()
  if not more then
    check_some_runs()
    tidy_a_queue()
  end
  return { chores = chores, more = more }
end)
