-- Reads a run if it has ended, and otherwise has its end announced on a list, for the client to block on.
-- Takes:   id
-- Answers: the run, as `results.describe` has it, under `ended`; or the `state` of one that is active; or nothing
return require('core/transaction')(function()
  local run, key = require('history/history').find(request.id), P .. 'ended:' .. request.id
  if not run then return { ended = parse(call('LINDEX', key, 0)) } end
  if not SHARED.ACTIVE[run.state] then return { ended = require('runs/results').describe(run) } end
  call('DEL', key) -- it has been retried since
  if not run.awaited then
    run.awaited = true
    require('core/records').save_run(run)
  end
  return { state = run.state }
end)
