-- Reads where some locks, rates or queues stand.
-- Takes:   kind, names; for one name, offset and count of the runs that wait, and `holders`, how many of those to name
-- Answers: `standings`; `ids`, those runs in their order
--@include standings

local found, first = {}, request.offset
for index, name in ipairs(request.names) do found[index] = standing_of(request.kind, name, request.holders) end
return answer({ standings = found,
  ids = first and call('ZRANGE', place_of(request.kind, request.names[1]), first, first + request.count - 1) or {} })
