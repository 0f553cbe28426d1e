-- Gives a failed, missed or cancelled run its attempts afresh, or ends a backoff early.
-- Takes:   run
-- Answers: the run, and whether it was retried; `crowded` if too many of its schedule's runs wait
--@include transaction
--@include records
--@include history
--@include rq
--@include turns

return transact(function()
  local run = load_run(request.run)
  local state = run and load_schedule(run.schedule)
  if not state then return {} end
  if run.state == STATE.retrying then
    call('ZREM', P .. 'timers', run.id)
    run.retry_at = nil
    push_to_queue(run)
  elseif run.rev and not is_active(run) and run.state ~= STATE.succeeded then
    if room_to_wait(run.schedule, state) <= 0 then return { run = run, crowded = true } end
    take_from_history(run, state)
    if run.state == STATE.missed and not run.origin then run.origin = 'backfill' end
    run.failures, run.reason, run.crowd, run.turned_out, run.due = nil, nil, nil, nil, now
    if run.origin == 'enqueue' then enqueue_run(run) else enqueue_in_turn(run, state) end
  else
    return { run = run }
  end
  note_latest(run, state)
  return { run = run, retried = true }
end)
