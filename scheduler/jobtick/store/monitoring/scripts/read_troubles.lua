-- Goes through the troubles that are too many for a survey to list, and reads those that have no condition open.
-- Takes:   most; offset, into each sorted set; cursor, into the broken schedules; `noted_too`, to read all
-- Answers: overdue, unticked, slow and broken, as a survey has them; `cursor`; whether any set has `more`
--@include troubles

local function is_new(kind, id)
  return request.noted_too or call('HEXISTS', P .. 'conditions', kind .. ':' .. id) == 0
end

local found = call('HSCAN', P .. 'broken', request.cursor, 'COUNT', request.most)
local reply = { cursor = found[1], broken = {} }
for index = 1, #found[2], 2 do
  if is_new(KIND.broken, found[2][index]) then reply.broken[found[2][index]] = found[2][index + 1] end
end

for name, list in pairs(trouble_lists()) do
  local key, last, entry = unpack(list)
  local count = call('ZCOUNT', P .. key, '-inf', last)
  local stop = math.min(request.offset + request.most, count)
  reply[name], reply.more = {}, reply.more or stop < count
  for _, id in ipairs(stop > request.offset and call('ZRANGE', P .. key, request.offset, stop - 1) or {}) do
    if name == 'slow' or is_new(KIND.overdue, id) then table.insert(reply[name], entry(id)) end
  end
end
return answer(reply)
