-- Makes runs for past slots that have none on record. They take turns, oldest first. Safe to send twice.
-- Takes:   id, rev, slots, token
-- Answers: the runs made; nothing if the schedule has changed or is gone
--@include admission
--@include once

return once(function()
  local id = request.id
  local state = load_schedule(id)
  if not state or state.rev ~= request.rev then return {} end
  local made = {}
  for _, slot in ipairs(request.slots) do
    local name = run_id(id, slot)
    local earlier = load_run(name)
    if earlier and not is_active(earlier) and not earlier.tries then
      unshelve(earlier, state)
      delete_run(earlier, state)
    end
    if not load_run(name) then
      local run = new_run(id, state, name, slot, 'backfill')
      run.due = now
      release_in_turn(run, state)
      note_latest(run, state)
      made[#made + 1] = run
    end
  end
  return { runs = made }
end)
