-- Reads some parts of one of the audit's logs, oldest first. See monitoring/audit.lua.
-- Takes:   log; `from`, the number of the first part wanted; id, to have only its lines
-- Answers: parts (header, `count` of its lines, and up to 20 of them); `first`, the oldest number that the log has;
--          `next`, if there are more
local audit = require('monitoring/audit')

local first, last = string.match(call('HGET', P .. 'audit', request.log) or '1 0', '^(%d+) (%d+)')
local reply = { parts = {}, first = tonumber(first) or 1 }
local number, bytes = math.max(request.from, reply.first), 0

while number <= (tonumber(last) or 0) do
  if bytes > 200000 then reply.next = number; break end
  local text = call('HGET', P .. 'audit', request.log .. ':' .. number) or ''
  reply.parts[#reply.parts + 1] = audit.read_part(text, request.id)
  number, bytes = number + 1, bytes + 300 + #text
end
return encode(reply)
