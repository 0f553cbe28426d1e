-- Makes a run of a task that has no schedule. Safe to send twice.
-- Takes:   task, definition, policy, token
-- Answers: the run
--@include admission
--@include once

return once(function()
  local id, rev = enqueued(request.task), new_revision()
  local state = load_schedule(id) or { rev = 0, created = now }
  local run = { id = run_id(id, now .. '-' .. rev), schedule = id, rev = rev, policy = request.policy, slot = now,
    origin = 'enqueue' }
  state.policy = request.policy
  retire(rev, request.definition, 1)
  release(run)
  note_latest(run, state)
  return { run = run }
end)
