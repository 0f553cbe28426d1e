-- Cancels one run, or all the active runs under a name: the schedule's, and then the enqueued task's.
-- A run that waits ends here. One that is running ends when its worker has stopped the attempt.
-- Takes:   by; id, of a run, or else a name; key, to cancel only the task's run that holds it, and to free it;
--          `only`, 'schedule' or 'task'
-- Answers: `found`; the ids of the runs concerned; whether there are more
--@include transaction
--@include staging
--@include records
--@include audit
--@include endings
--@include keys
--@include turns

local REASON = 'cancelled on request'
local reply = { ids = {} }

local function cancel_run(run)
  if not (run and is_active(run)) then return end
  table.insert(reply.ids, run.id)
  audit('cancelled', run.schedule, nil, run.id)
  if run.state == STATE.running then
    run.stop = REASON
    return save_run(run)
  end
  local state = state_of(run)
  end_waiting_run(run, state, STATE.cancelled, REASON)
  review_schedule(run.schedule, state)
end

local function cancel_by_key(id)
  local state = load_state(id)
  local holder = state and key_holder(id, state, request.key)
  reply.found = true
  if holder and is_active(holder) then
    if holder.wait == 'key' then cancel_run(load_run(holder.predecessor)) end
    cancel_run(holder)
  elseif holder then
    stage('keys', key_field(id, request.key), false)
  end
end

local function cancel_all(id)
  local state = load_state(id)
  if not state or reply.more then return end
  local more, ids = cancel_runs(id, state, REASON, 'stop')
  if not more then review_schedule(id, state) end
  reply.found, reply.more = true, more
  if ids[1] then audit('cancelled', id, nil, not ids[2] and ids[1] or nil) end
  for _, each in ipairs(ids) do table.insert(reply.ids, each) end
end

return transact(function()
  go_on_when_full()
  if request.key then
    cancel_by_key(enqueued(request.id))
  elseif not request.only and load_run(request.id) then
    reply.found = true
    cancel_run(load_run(request.id))
  else
    if request.only ~= 'task' then cancel_all(request.id) end
    if request.only ~= 'schedule' then cancel_all(enqueued(request.id)) end
  end
  return reply
end)
