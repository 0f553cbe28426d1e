-- Silences the alerts under some names: the schedule's, and the enqueued task's.
-- Takes:   ids, by; `ends`, left out to lift the silence; `diff`, for the audit
-- Answers: `found`, the names that are known
--@include transaction
--@include staging
--@include records
--@include audit

local function silence(id)
  local state = load_schedule(id)
  if state and (request.ends or (state.silence and state.silence.ends > now)) then
    state.silence = { ends = request.ends or now, reason = request.ends and request.by.reason }
    save_state(id, state)
    audit(request.ends and 'silenced' or 'unsilenced', id, request.diff)
  end
  return state
end

return transact(function()
  go_on_when_full()
  local found = {}
  for _, id in ipairs(request.ids) do
    local schedule, task = silence(id), silence(enqueued(id))
    if schedule or task then found[#found + 1] = id end
  end
  return { found = found }
end)
