-- Reads what a run was made with.
-- Takes:   run
-- Answers: its `schedule` and `definition`; that schedule's `present` one, if it has one; the `upstream` results that it was given;
--          whether it is an `unresolved` failure; each `earlier` definition, with the `last` attempt that had it
--@include staging
--@include records
--@include definitions
--@include results

local run = load_run(request.run)
if not (run and run.rev) then return '{}' end
local earlier
for number, try in ipairs(run.tries or {}) do
  if try.rev then
    earlier = earlier or {}
    earlier[#earlier + 1] = { last = number, definition = definition_of(try, state_of(run)) }
  end
end
return encode({ schedule = run.schedule, earlier = earlier, definition = definition_of(run, state_of(run)),
  present = read_field('definitions', run.schedule) or nil,
  unresolved = run.unresolved, upstream = run.upstream and read_field('results', upstream_field(run.id)) or nil })
