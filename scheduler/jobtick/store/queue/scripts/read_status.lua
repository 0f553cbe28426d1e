-- Reads where some locks, rates or queues stand.
-- Takes:   kind, names; for one name, offset and count of the runs that wait, and `holders`, how many of those to name
-- Answers: `found`, a status for each name; `ids`, those runs in their order
local status = require('queue/status')

local found, first = {}, request.offset
for index, name in ipairs(request.names) do found[index] = status.of(request.kind, name, request.holders) end
local ids = first and status.waiting(request.kind, request.names[1], first, request.count)
return answer({ found = found, ids = ids or {} })
