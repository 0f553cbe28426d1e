-- Cancels one run, or all the active runs of a schedule. Safe to send twice.
-- A run that waits ends here. One that is running ends when its worker has stopped the attempt.
-- Takes:   id, of a run or else of a schedule or an enqueued task
-- Answers: `found`; the ids of the runs concerned; whether there are more
--@include endings

local REASON = 'cancelled on request'
local run, ids, more = load_run(request.id), {}, false

if run then
  if run.state == 'running' then
    run.stop, ids[1] = REASON, run.id
    save_run(run)
  elseif is_active(run) then
    local state = state_of(run)
    drop(run, state, 'cancelled', REASON)
    settle(run.schedule, state)
    ids[1] = run.id
  end
  return answer({ found = true, ids = ids })
end

local id = load_state(request.id) and request.id or enqueued(request.id)
local state = load_state(id)
if not state then return answer({}) end
more = halt(id, state, REASON, 'stop')
for name, seen in pairs(runs) do
  if seen and seen.schedule == id and changed_runs[name] then ids[#ids + 1] = name end
end
if not more then settle(id, state) end
return answer({ found = true, ids = ids, more = more })
