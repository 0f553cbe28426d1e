-- Silences the alerts under some names: the schedule's, and the enqueued task's.
-- Takes:   ids, by; `ends`, left out to lift the silence; `diff`, for the audit
-- Answers: `found`, the names that are known
local records = require('core/records')

local function silence(owner)
  if owner and (request.ends or (owner.silence and owner.silence.ends > now)) then
    local at = math.max(now, ((owner.silence or NONE).at or 0) + 1)
    owner.silence = { ends = request.ends or now, reason = request.ends and request.by.reason, at = at }
    if owner.schedule then require('schedules/change_log').note(owner.schedule) end
    records.save_owner(owner)
    require('monitoring/audit').add(request.ends and 'silenced' or 'unsilenced', owner, request.diff)
  end
  return owner
end

return require('core/transaction')(function()
  require('core/staging').go_on_when_full()
  local found = {}
  for _, id in ipairs(request.ids) do
    local schedule, task = silence(records.schedule(id)), silence(records.task(require('declarations/entries').own_name(id)))
    if schedule or task then found[#found + 1] = id end
  end
  return { found = found }
end)
