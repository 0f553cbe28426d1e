-- One step of a scan over the schedules, for checking their next slots.
-- Takes:   cursor
-- Answers: schedules (id, state as it is stored, timing; `missed`, its latest gap, if that reaches into the future);
--          the cursor to go on from, which is '0' at the end
local records, history = require('core/records'), require('history/history')

local found, schedules = call('ZSCAN', P .. 'due', request.cursor, 'COUNT', 200), {}
for index = 1, #found[2], 2 do
  local id = found[2][index]
  local state = call('HGET', P .. 'states', id) or ''
  local gap = string.find(state, '"missed":%d') and records.run(call('ZRANGE', history.key({ schedule = id }, 'counted', 'missed'), -1, -1)[1])
  schedules[#schedules + 1] = { id = id, state = state, timing = string.match(call('HGET', P .. 'definitions', id) or '', '^[^\n]*'),
    missed = gap and gap.last and gap.last > now and { gap.slot, gap.last } or nil }
end
return answer({ cursor = found[1], schedules = schedules })
