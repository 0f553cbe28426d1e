-- Deletes an ended run with all that hangs on it. The caller has taken it out of the history.
--@include staging
--@include records
--@include definitions
--@include keys
--@include output
--@include results

local function delete_run(run, state)
  release_definition(run, state)
  for _, try in ipairs(run.tries or {}) do
    if try.rev then release_definition(try, state) end
  end
  if run.logged then delete_output(run) end
  if run.result then stage('results', run.id, false) end
  if run.upstream then stage('results', upstream_field(run.id), false) end
  if run.key then leave_outline(run, state) end
  forget_run(run)
end
