-- Reads what a run was made with.
-- Takes:   run
-- Answers: its owner's `name` and its `definition`; its schedule's `present` one, if it has one; the `upstream` results
--          that it was given; whether it is an `unresolved` failure; each `earlier` definition, with the `last` attempt
--          that had it
local staging, records, definitions = require('core/staging'), require('core/records'), require('schedules/definitions')

local run = require('history/history').find(request.run)
if not (run and run.rev) then return '{}' end
local owner, earlier = records.owner(run), {}
for number, try in ipairs(run.tries or NONE) do
  if try.rev then earlier[#earlier + 1] = { last = number, definition = definitions.of(try, owner) } end
end
return encode({ name = run.schedule or run.task, earlier = earlier, definition = definitions.of(run, owner),
  present = run.schedule and staging.get('definitions', run.schedule) or nil,
  unresolved = run.unresolved, upstream = require('runs/results').upstream(run) })
