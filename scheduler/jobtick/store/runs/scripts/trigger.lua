-- Makes a manual run of a schedule, now.
-- Takes:   id, by; token, for the run's id; force, to ignore the overlap policy
-- Answers: as `described` has it, the run or the entry that records its skip; nothing if there is no such schedule;
--          or `external`
--@include transaction
--@include records
--@include admission
--@include audit
--@include history
--@include releases
--@include results
--@include run_ids
--@include turns

return transact(function()
  local id = request.id
  local state = load_schedule(id)
  if not state then return {} end
  if policy(state).external then return { external = true } end
  local overlap = request.force and 'allow' or overlap_of(state)
  local run = admit(id, state, run_id(id, now .. '-' .. request.token, 25), now, now, overlap, 'trigger')
  if state.follow then give_latest_upstream(run, state) end
  audit('triggered', id, nil, run.id)
  return described(run)
end)
