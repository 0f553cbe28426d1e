-- Stores what running attempts have printed so far.
-- Takes:   outputs (holder, lane, run, attempt; `whole`, if it replaces what was sent before), each with a raw text
-- Answers: nothing
--@include transaction
--@include staging
--@include leases
--@include output

return transact(function()
  go_on_when_full()
  for place, each in ipairs(request.outputs) do
    local run = work_in(each.holder, each.lane)
    if run and run.id == each.run and #run.tries == each.attempt then
      if each.whole then save_output(run, raw_text(place)) else add_output(run, raw_text(place)) end
    end
  end
  return {}
end)
