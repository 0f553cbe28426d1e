-- Makes runs for past slots that have none on record. They take turns, oldest first.
-- Takes:   id, rev, by; slots (at, nominal), all of which must fit among the waiting runs; `most`, how many of them to
--          deal with now; `diff`, for the audit
-- Answers: the runs made; or `room` and `wanted` if they do not fit; nothing if the schedule has changed or is gone
local history, deletion, turns = require('history/history'), require('history/deletion'), require('runs/turns')
local activity = require('runs/activity')

-- A slot that was missed or cancelled before its first attempt has not run.
local function lacks_run(id)
  local earlier = history.find(id)
  return not earlier or not (SHARED.ACTIVE[earlier.state] or earlier.tries)
end

local function make(id, slot, state)
  local earlier = history.find(id)
  if earlier then
    history.add_to_totals(state, earlier.state, -1)
    deletion.take_out(earlier, state)
    deletion.delete(earlier, state)
  end
  local run = { id = id, slot = slot.at, nominal = slot.nominal, due = now, origin = 'backfill' }
  require('runs/admission').make(run, state)
  turns.line_up(run, state)
  activity.note_latest(run, state)
  return run
end

return require('core/transaction')(function()
  local state = require('core/records').schedule(request.id)
  if not state or state.rev ~= request.rev then return {} end

  local stem, room, wanted = require('core/run_ids').make(request.id, ''), math.max(turns.room(state), 0), 0
  if #request.slots > room then
    for _, slot in ipairs(request.slots) do wanted = wanted + (lacks_run(stem .. (slot.nominal or slot.at)) and 1 or 0) end
    if wanted > room then return { room = room, wanted = wanted } end
  end

  local made = {}
  for index = 1, math.min(#request.slots, request.most) do
    local slot = request.slots[index]
    local id = stem .. (slot.nominal or slot.at)
    if lacks_run(id) then made[#made + 1] = make(id, slot, state) end
  end
  if made[1] then require('monitoring/audit').add('backfilled', state, request.diff) end
  return { runs = made }
end)
