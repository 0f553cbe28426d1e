-- Cancels one run, or all the active runs of a schedule.
-- A run that waits ends here. One that is running ends when its worker has stopped the attempt.
-- Takes:   id, of a run or else of a schedule or an enqueued task
-- Answers: `found`; the ids of the runs concerned; whether there are more
--@include transaction
--@include records
--@include endings
--@include turns

local REASON = 'cancelled on request'

local function cancel_run(run)
  if run.state == STATE.running then
    run.stop = REASON
    save_run(run)
  else
    local state = state_of(run)
    end_waiting_run(run, state, STATE.cancelled, REASON)
    review_schedule(run.schedule, state)
  end
  return { run.id }
end

return transact(function()
  local run = load_run(request.id)
  if run then return { found = true, ids = is_active(run) and cancel_run(run) or {} } end

  local id = load_state(request.id) and request.id or enqueued(request.id)
  local state = load_state(id)
  if not state then return {} end
  local more, ids = cancel_runs(id, state, REASON, 'stop')
  if not more then review_schedule(id, state) end
  return { found = true, ids = ids, more = more }
end)
