-- Makes runs for past slots that have none on record. They take turns, oldest first.
-- Takes:   id, rev, by; slots (at, nominal), all of which must fit among the waiting runs; `most`, how many of them to deal with now;
--          `diff`, for the audit
-- Answers: the runs made; or `room` and `wanted` if they do not fit; nothing if the schedule has changed or is gone
--@include transaction
--@include records
--@include admission
--@include audit
--@include deletion
--@include history
--@include run_ids
--@include turns

-- A slot that was missed or cancelled before its first attempt has not run.
local function lacks_run(name)
  local earlier = load_run(name)
  return not earlier or not (is_active(earlier) or earlier.tries)
end

return transact(function()
  local id = request.id
  local state = load_schedule(id)
  if not state or state.rev ~= request.rev then return {} end

  local stem, room, wanted = run_id(id, ''), room_to_wait(id, state), 0
  if #request.slots > room then
    for _, slot in ipairs(request.slots) do wanted = wanted + (lacks_run(stem .. (slot.nominal or slot.at)) and 1 or 0) end
    if wanted > math.max(room, 0) then return { room = math.max(room, 0), wanted = wanted } end
  end

  local made = {}
  for index = 1, math.min(#request.slots, request.most) do
    local slot = request.slots[index]
    local name = stem .. (slot.nominal or slot.at)
    if lacks_run(name) then
      local earlier = load_run(name)
      if earlier then
        take_from_history(earlier, state)
        delete_run(earlier, state)
      end
      local run = new_run(id, state, name, slot.at, 'backfill')
      run.due, run.nominal = now, slot.nominal
      enqueue_in_turn(run, state)
      note_latest(run, state)
      made[#made + 1] = run
    end
  end
  if made[1] then audit('backfilled', id, request.diff) end
  return { runs = made }
end)
