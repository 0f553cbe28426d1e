-- A supervisor reports what its children cannot: attempts that it stopped, and all the work of those that are gone.
-- Takes:   reports, each with its holder (see `take_report` in attempts.lua); departures (holder, and the outcome
--          for any work that no report covers); queues
-- Answers: `ended`, for each report (state or 'stale', retry_at), unless the first ones were as much as one call
--          should do; `holders`, the departed that have nothing left
local attempts, orphans = require('runs/attempts'), require('runs/orphans')

return require('core/transaction')(function()
  if request.reports[1] then require('runs/output').look_for_room(#request.reports) end
  require('core/staging').go_on_when_full()
  local ended, holders, room = {}, {}, SHARED.BATCH
  for index, each in ipairs(request.reports) do
    if require('core/staging').is_spent() then return { ended = ended, holders = holders } end
    ended[index] = attempts.take_report(each.holder, each, orphans.finish_attempt, orphans.reject_job)
  end
  for _, each in ipairs(request.departures) do
    require('queue/rq_workers').unregister(RQ .. ':worker:' .. each.holder, request.queues)
    local abandoned, all = orphans.abandon(each.holder, each.outcome, room)
    room = room - #abandoned
    if all then holders[#holders + 1] = each.holder end
  end
  return { ended = ended, holders = holders }
end)
