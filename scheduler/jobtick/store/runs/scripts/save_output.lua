-- Stores what running attempts have printed so far, and how far they have got.
-- Takes:   outputs (holder, lane, run, attempt; progress; cursors; `whole`, if it replaces what was sent before), each with a
--          raw text, which may be empty
-- Answers: nothing
local records, leases, output = require('core/records'), require('runs/leases'), require('runs/output')

return require('core/transaction')(function()
  output.look_for_room(0)
  require('core/staging').go_on_when_full()
  for place, each in ipairs(request.outputs) do
    local run = leases.attempt_in(each)
    if run then
      local text = raw_text(place)
      if output.no_room then
        -- Its last report has the whole of it.
      elseif each.whole then
        output.save(run, text)
      elseif text ~= '' and run.logged then
        output.append(run, text)
      end
      if each.progress then
        run.progress = each.progress
        records.save_run(run)
      end
      if each.cursors then require('steps/steps').save_cursors(run, each.cursors) end
    end
  end
  return {}
end)
