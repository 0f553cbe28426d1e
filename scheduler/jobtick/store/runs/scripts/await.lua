-- Reads a run if it has ended, and otherwise has its end announced on a list, for the client to block on.
-- Takes:   id
-- Answers: the run, as `described` has it, under `ended`; or the `state` of one that is active; or nothing
--@include transaction
--@include staging
--@include records
--@include results

return transact(function()
  needs_receipt = false
  local run = load_run(request.id)
  if not run then return { ended = parse(call('LINDEX', ending_key(request.id), 0)) } end
  if not is_active(run) then return { ended = described(run) } end
  call('DEL', ending_key(run.id)) -- it has been retried since
  if not run.awaited then
    run.awaited = true
    save_run(run)
  end
  return { state = run.state }
end)
