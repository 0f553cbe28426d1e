-- A supervisor reports what its children cannot: attempts that it stopped, and all the work of those that are gone.
-- Takes:   reports, each with its holder (see `take_report` in attempts.lua); departures (holder, and the outcome
--          for any work that no report covers); queues
-- Answers: `ended`, for each report (state or 'stale', retry_at); `holders`, the departed that have nothing left
--@include transaction
--@include staging
--@include attempts
--@include output
--@include rq_workers

return transact(function()
  if request.reports[1] then look_for_room(#request.reports) end
  go_on_when_full()
  local ended, holders, room = {}, {}, SHARED.BATCH
  for index, each in ipairs(request.reports) do ended[index] = take_report(each.holder, each, end_orphaned_attempt, fail_orphaned_job) end
  for _, each in ipairs(request.departures) do
    unregister_worker(RQ .. ':worker:' .. each.holder, request.queues)
    local abandoned, all = abandon(each.holder, each.outcome, room)
    room = room - #abandoned
    if all then holders[#holders + 1] = each.holder end
  end
  keep_receipt()
  return { ended = ended, holders = holders }
end)
