-- Makes runs for past slots that have not run. They take turns, oldest first.
-- Takes:   id, rev, by; slots (at, nominal), all of which must fit among the waiting runs; `most`, how many of them to
--          deal with now; `force`, to take those of which nothing is known too; `diff`, for the audit
-- Answers: the runs made; or `room` and `wanted` if they do not fit; or how many are `unknown`, and the `last` of
--          them; nothing if the schedule has changed or is gone
local history, deletion, turns = require('history/history'), require('history/deletion'), require('runs/turns')
local activity, unrun = require('runs/activity'), require('history/unrun')

-- A slot that was missed or cancelled before its first attempt has not run.
local function verdict_on(id, at, judge)
  local earlier = history.find(id)
  if not earlier then return judge(at) end
  return (SHARED.ACTIVE[earlier.state] or earlier.tries) and 'run' or 'unrun'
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

  local stem, room, judge = require('core/run_ids').make(request.id, ''), math.max(turns.room(state), 0), unrun.judge(state)
  local wanted, unknown, last = 0, 0, nil
  for _, slot in ipairs(request.slots) do
    slot.id = stem .. (slot.nominal or slot.at)
    slot.verdict = verdict_on(slot.id, slot.at, judge)
    if slot.verdict ~= 'run' then wanted = wanted + 1 end
    if slot.verdict == 'unknown' then unknown, last = unknown + 1, slot.at end
  end
  if last and not request.force then return { unknown = unknown, last = last } end
  if wanted > room then return { room = room, wanted = wanted } end

  local made, count = {}, math.min(#request.slots, request.most)
  for index = 1, count do
    local slot = request.slots[index]
    if slot.verdict ~= 'run' then made[#made + 1] = make(slot.id, slot, state) end
  end
  unrun.remove(state, request.slots[1].at, request.slots[count].at)
  if made[1] then require('monitoring/audit').add('backfilled', state, request.diff) end
  return { runs = made }
end)
