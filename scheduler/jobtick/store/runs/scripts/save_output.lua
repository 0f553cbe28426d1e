-- Stores what running attempts have printed so far, and how far they have got.
-- Takes:   outputs (holder, lane, run, attempt; progress; `whole`, if it replaces what was sent before), each with a
--          raw text, which may be empty
-- Answers: nothing
--@include transaction
--@include staging
--@include records
--@include leases
--@include output

return transact(function()
  look_for_room(0)
  go_on_when_full()
  for place, each in ipairs(request.outputs) do
    local run = work_in(each.holder, each.lane)
    if run and run.id == each.run and #run.tries == each.attempt then
      local text = raw_text(place)
      if no_room then
        -- Its last report has the whole of it.
      elseif each.whole then
        save_output(run, text)
      elseif text ~= '' and run.logged then
        add_output(run, text)
      end
      if each.progress then
        run.progress = each.progress
        save_run(run)
      end
    end
  end
  return {}
end)
