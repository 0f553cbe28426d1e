-- Makes a run of a task that has no schedule.
-- Takes:   task, definition, policy
-- Answers: the run
--@include transaction
--@include records
--@include definitions
--@include history
--@include turns

return transact(function()
  local id, rev = enqueued(request.task), new_revision()
  local state = load_schedule(id) or { rev = 0, created = now }
  local run = { id = run_id(id, now .. '-' .. rev), schedule = id, rev = rev, policy = request.policy, slot = now,
    origin = 'enqueue' }
  state.policy = request.policy
  retire(rev, request.definition, 1)
  save_run(run)
  enqueue_run(run)
  note_latest(run, state)
  return { run = run }
end)
