-- Entries for slots that became no run.
local records, history = require('core/records'), require('history/history')
local gaps = {}

-- `gap` has the first and last slot, how many they are, and a reason. From the sixth entry in a row with one reason,
-- further slots are counted in the fifth, so that a long stall is accounted for in bounded space. Answers the entry.
-- With `follows_on`, no run has come between that entry and this gap, whatever the state's latest run is.
function gaps.record(state, ending, gap, origin)
  local entry = records.run(call('ZRANGE', history.key(state, 'counted', ending), -1, -1)[1])
  local streak = entry and not origin and entry.reason == gap.reason and (state.last == ending or gap.follows_on) and entry.streak
  if not origin then require('history/unrun').add(state, gap.first, gap.last) end
  if streak and streak >= 5 then
    entry.slots, entry.last, entry.at_least = entry.slots + gap.slots, gap.last, entry.at_least or gap.at_least
    entry.ended = now
    history.add_to_totals(state, ending, gap.slots)
    history.index(entry)
  else
    local id = require('core/run_ids').make(state.schedule, gap.first .. '-' .. ending)
    while records.run(id) do id = id .. 'x' end
    entry = {
      id = id, schedule = state.schedule, state = ending, reason = gap.reason, origin = origin,
      slot = gap.first, last = gap.last, slots = gap.slots, at_least = gap.at_least,
      streak = not origin and (streak or 0) + 1 or nil,
    }
    history.add(entry, state)
  end
  require('runs/activity').note_latest(entry, state)
  if ending == 'missed' then
    require('monitoring/incidents').open_trouble(state, 'missed', gap.last, { run = entry.id, reason = gap.reason, slots = gap.slots })
  end
  return entry
end

function gaps.record_slot(state, ending, slot, reason, origin)
  return gaps.record(state, ending, { first = slot, last = slot, slots = 1, reason = reason }, origin)
end

-- For slots that nobody made runs of in time.
function gaps.record_missed(state, gap)
  local entry = gaps.record(state, 'missed', gap)
  if policy(state).external then state.claimed = gap.last end
  if state.followed then require('schedules/followers').skip(state.schedule, gap, '"' .. state.schedule .. '" was missed') end
  return entry
end

return gaps
