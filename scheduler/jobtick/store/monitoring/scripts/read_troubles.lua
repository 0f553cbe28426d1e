-- Goes through the troubles that are too many for a snapshot to list, and reads those that have no condition open.
-- Takes:   most; offset, into each sorted set; cursor, into the broken schedules; `noted_too`, to read all
-- Answers: overdue, unticked, slow, calendars and broken, as a snapshot has them; `cursor`; whether any set has `more`

local function is_new(kind, id)
  return request.noted_too or call('HEXISTS', P .. 'conditions', kind .. ':' .. id) == 0
end

local found = call('HSCAN', P .. 'broken', request.cursor, 'COUNT', request.most)
local reply = { cursor = found[1], broken = {} }
for index = 1, #found[2], 2 do
  if is_new('broken', found[2][index]) then reply.broken[found[2][index]] = found[2][index + 1] end
end

for name, list in pairs(require('monitoring/troubles')) do
  local count = call('ZCOUNT', list.key, '-inf', list.up_to)
  local stop = math.min(request.offset + request.most, count)
  reply[name], reply.more = {}, reply.more or stop < count
  for _, id in ipairs(stop > request.offset and call('ZRANGE', list.key, request.offset, stop - 1) or {}) do
    if name == 'slow' or is_new(name == 'calendars' and 'calendar-ends' or 'overdue', id) then table.insert(reply[name], list.read(id)) end
  end
end
return answer(reply)
