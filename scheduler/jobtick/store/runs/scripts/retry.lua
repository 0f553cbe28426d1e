-- Gives ended runs that did not succeed their attempts afresh, or ends a backoff early.
-- Takes:   ids, by; `latest`, to give them their schedule's present definition; `failures`, to take only failed runs
--          that are still a problem, and to answer with a count alone
-- Answers: `count`. For a single run, that as `described` has it, and `status`: 'retried'; 'crowded' if too many of
--          its schedule's runs wait; 'replaced' if the run `holder` has its key; 'unscheduled' if it has no schedule
--          to take a definition from; 'external'; or 'refused'.
--          `outdated` if its schedule now does other work
--@include transaction
--@include records
--@include audit
--@include definitions
--@include history
--@include keys
--@include lines
--@include placing
--@include results
--@include turns

local reply = { count = 0 }

local function take_present_definition(run, state)
  if run.rev == state.rev then return end
  -- Attempts keep the definition that they had.
  local last = run.tries and run.tries[#run.tries]
  if last and not last.rev then last.rev = run.rev else release_definition(run, state) end
  run.rev, run.policy, state.users = state.rev, state.policy, plus(state.users, 1)
end

local function retry(run, state)
  local enqueued_run, waiting = run.origin == 'enqueue', run.state == STATE.retrying
  if run.caller or policy(state).external then return 'external' end
  if request.latest and enqueued_run then return 'unscheduled' end
  if not waiting and (is_active(run) or not run.rev or run.state == STATE.succeeded) then return 'refused' end
  if not waiting and not enqueued_run and room_to_wait(run.schedule, state) <= 0 then return 'crowded' end
  local holder = run.key and key_holder(run.schedule, state, run.key)
  if holder and holder ~= run then
    reply.holder = holder.id
    return 'replaced'
  end

  if request.latest then take_present_definition(run, state) end
  if waiting then
    call('ZREM', P .. 'timers', run.id)
    run.retry_at = nil
    queue_run(run)
  else
    take_from_history(run, state)
    if run.state == STATE.missed and not run.origin then run.origin = 'backfill' end
    run.failures, run.reason, run.crowd, run.turned_out, run.due = nil, nil, nil, nil, now
    run.put_off, run.resolved, run.successor, run.retried = nil, nil, nil, true
    if enqueued_run then
      if run.key then take_key(run) end
      run.slot = math.min(run.slot, now)
      call('ZADD', P .. 'active:' .. run.schedule, run.slot, run.id)
      place_run(run)
    else
      enqueue_in_turn(run, state)
    end
  end
  note_latest(run, state)
  reply.count = reply.count + 1
  audit('retried', run.schedule, nil, not request.failures and run.id or nil)
  return 'retried'
end

local function work_of(definition)
  return string.match(definition or '', '\n.*')
end

return transact(function()
  for _, id in ipairs(request.ids) do
    local run = load_run(id)
    local state = run and load_schedule(run.schedule)
    if state and not request.failures then
      reply.status, reply.found = retry(run, state), described(run)
      reply.outdated = run.rev and not is_task(run.schedule)
        and work_of(reply.found.definition) ~= work_of(definition_of({ rev = state.rev, schedule = run.schedule }, state))
    elseif state and not is_active(run) and (run.unresolved or (run.state == STATE.failed and not is_task(run.schedule))) then
      retry(run, state)
    end
  end
  return reply
end)
