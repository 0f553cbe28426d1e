-- Reads the live processes, and one step of a scan over the work that is held.
-- Takes:   cursor
-- Answers: processes; `held`, each with its `work`, its `holder` and, if that is known, the holder's `supervisor`;
--          the cursor to go on from, which is '0' at the end
local found = call('HSCAN', P .. 'held', request.cursor, 'COUNT', 500)
local reply, supervisors = { cursor = found[1], processes = {}, held = {} }, {}
for index = 1, #found[2], 2 do
  local holder = string.match(found[2][index], '^[^/]*')
  if supervisors[holder] == nil then supervisors[holder] = call('HGET', RQ .. ':worker:' .. holder, 'jobtick') end
  reply.held[#reply.held + 1] = { work = found[2][index + 1], holder = holder, supervisor = supervisors[holder] }
end
for index, name in ipairs(found[1] == '0' and call('ZRANGEBYSCORE', P .. 'alive', now, '+inf') or {}) do
  reply.processes[index] = call('HGET', P .. 'processes', name)
end
return encode(reply)
