-- Makes runs of tasks, with no schedule.
-- Takes:   orders (task, policy; `delay` or `at`; key, replace), each with its definition as a raw text; any `trace`
--          and `parameters`
-- Answers: for each, its run, or only the id of one that has no key and is in its RQ queue as of now;
--          `earlier` has the places, from 1, of those that held the key and were left as they are
--@include transaction
--@include gathering
--@include staging
--@include records
--@include definitions
--@include endings
--@include history
--@include keys
--@include parameters
--@include placing
--@include run_ids

local function fill(run, order, definition)
  run.policy, run.weight, run.slot = order.policy, #definition, order.at or now + (order.delay or 0)
  run.due = run.slot < now and now or nil
  run.trace = request.trace
  retire(run.rev, definition)
  write('ZADD', P .. 'active:' .. run.schedule, run.slot, run.id)
  save_run(run)
end

local function rewrite(run, order, definition)
  local behind = run.wait == 'key'
  withdraw(run)
  fill(run, order, definition)
  if behind then set_wait(run, 'key') else place_run(run) end
end

-- A run that has had an attempt keeps its arguments, and has no further attempt.
local function succeed(earlier, run, state)
  run.predecessor = earlier.rev and earlier.state ~= STATE.succeeded and earlier.id or nil
  if earlier.state == STATE.running then
    earlier.successor = run.id
    save_run(earlier)
    return set_wait(run, 'key')
  elseif is_active(earlier) then
    local reason = 'run ' .. run.id .. ' has replaced it'
    if earlier.failures or earlier.unresolved then
      end_waiting_run(earlier, state, STATE.failed, 'not retried, because ' .. reason)
    else
      end_waiting_run(earlier, state, STATE.cancelled, reason)
    end
  end
  place_run(run)
end

local stems = {}
local function task_state(id)
  local state = load_state(id) or { rev = 0, created = now }
  if not stems[id] then
    stems[id] = run_id(id, now .. '-', 22)
    call('ZADD', P .. 'tasks', 'NX', 0, id)
  end
  return state
end

return transact(function()
  local made, earlier, first = {}, {}, new_revision(#request.orders)
  if request.parameters then record_parameters() end
  if request.orders[2] then gather_writes() end
  for place, order in ipairs(request.orders) do
    local id, rev = enqueued(order.task), first + place - 1
    local state = task_state(id)
    local holder = order.key and key_holder(id, state, order.key)
    local run = holder
    if holder and not order.replace then
      earlier[#earlier + 1] = place
    elseif holder and is_active(holder) and not holder.tries then
      rewrite(run, order, raw_text(place))
    else
      -- Ids sort in the order of their making, which decides among runs of one millisecond.
      run = { id = string.format('%s%09x', stems[id], rev), schedule = id, rev = rev, origin = 'enqueue', key = order.key }
      fill(run, order, raw_text(place))
      if run.key then take_key(run) end
      if holder then succeed(holder, run, state) else place_run(run) end
      note_latest(run, state)
    end
    made[place] = (run.key or run.wait or run.slot ~= now) and run or run.id
  end
  keep_receipt()
  return { runs = made, earlier = earlier }
end)
