-- Gives a failed, missed or cancelled run its attempts afresh, or ends a backoff early. Safe to send twice.
-- Takes:   run, token
-- Answers: the run, and whether it was retried
--@include admission
--@include once

return once(function()
  local run = load_run(request.run)
  local state = run and load_schedule(run.schedule)
  if not state then return {} end
  if run.state == 'retrying' then
    call('ZREM', P .. 'timers', run.id)
    run.retry_at = nil
    push(run)
  elseif run.rev and not is_active(run) and run.state ~= 'succeeded' then
    unshelve(run, state)
    if run.state == 'missed' and not run.origin then run.origin = 'backfill' end
    run.failures, run.reason, run.due = nil, nil, now
    if run.origin == 'enqueue' then release(run) else release_in_turn(run, state) end
  else
    return { run = run }
  end
  note_latest(run, state)
  return { run = run, retried = true }
end)
