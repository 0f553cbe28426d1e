-- A person says that failures need no more attention: one run's, some enqueued runs', or all under a name.
-- Takes:   by; id, of a run, or else of a schedule, an enqueued task or both; or `ids`, of enqueued runs
-- Answers: `found`; how many were dismissed; whether there are more
--@include transaction
--@include staging
--@include records
--@include audit
--@include enqueued
--@include failures
--@include incidents
--@include shelves

-- With a run, only the trouble that it is the latest cause of.
local function dismiss_schedule(id, state, run)
  local count = 0
  for _, kind in ipairs(SHARED.RUN_KINDS) do
    if state.open and state.open[kind]
      and (not run or (run.state == kind and (run.last or run.slot) >= troubled_at(state, kind))) then
      close_incident(id, state, kind)
      save_state(id, state)
      count = 1
    end
  end
  return count
end

local function dismiss_run(run, state)
  if not is_task(run.schedule) then return dismiss_schedule(run.schedule, state, run) end
  if not run.unresolved then return 0 end
  resolve_failure(run, state, 'dismissed')
  review_failures(run.schedule, state)
  trim_shelves(run.schedule, state)
  return 1
end

local function dismiss_runs(ids)
  local count = 0
  for _, id in ipairs(ids) do
    local run = load_run(id)
    if run and run.unresolved then
      count = count + dismiss_run(run, state_of(run))
      audit('dismissed', run.schedule)
    end
  end
  return { count = count }
end

return transact(function()
  go_on_when_full()
  if request.ids then return dismiss_runs(request.ids) end
  local id, run = request.id, load_run(request.id)
  if run then
    local count = dismiss_run(run, state_of(run))
    if count > 0 then audit('dismissed', run.schedule, nil, id) end
    return { found = true, count = count }
  end

  local schedule, task, count, more = load_schedule(id), load_state(enqueued(id)), 0, false
  if task then
    count, more = dismiss_failures(enqueued(id), task)
    close_incident(enqueued(id), task, KIND.late)
  end
  if schedule then count = count + dismiss_schedule(id, schedule) end
  if count > 0 then audit('dismissed', id) end
  return { found = (schedule or task) and true, count = count, more = more }
end)
