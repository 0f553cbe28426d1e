-- Makes a manual run of a schedule, now. Safe to send twice.
-- Takes:   id, token; force, to ignore the overlap policy
-- Answers: the run, or the entry that records its skip; nothing if there is no such schedule
--@include admission
--@include once

return once(function()
  local id = request.id
  local state = load_schedule(id)
  if not state then return {} end
  local overlap = request.force and 'allow' or policy(state).overlap or 'skip'
  return { run = admit(id, state, run_id(id, now .. '-' .. string.sub(request.token, 1, 6)), now, now, overlap, 'trigger') }
end)
