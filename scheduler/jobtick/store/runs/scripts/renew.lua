-- A supervisor's heartbeat: renews its children's leases, and compares their attempts with the record.
-- Takes:   lease; process (the supervisor, to report it alive); members (name, pid, busy, takes_runs, draining); departed
--          (holders whose work it has yet to report); held (lane's name, run); `isolated`, queues to count that in;
--          any `parameters`
-- Answers: by their places in `held`, from 0: `lost`, the attempts that are not in their lane, and `stops`, the
--          reasons of those that are to be stopped; and `isolated`, how many runs are isolated. For a `process`
--          while no ticker is alive: `unswept` if a sweep is due, and `timer_at`, the time of the first timer
require('core/staging').go_on_when_full()
local renewals = {}
for _, member in ipairs(request.members) do renewals[#renewals + 1], renewals[#renewals + 2] = now + request.lease, member.name end
for _, name in ipairs(request.departed) do renewals[#renewals + 1], renewals[#renewals + 2] = now + request.lease, name end
if renewals[1] then call('ZADD', P .. 'leases', 'XX', unpack(renewals)) end
for _, member in ipairs(request.members) do
  if member.draining and member.busy then -- so that its attempts cost nothing, should it be killed
    call('HSET', P .. 'holders', member.name, '{"draining":true}')
  end
end

local reply = { lost = {}, stops = {}, isolated = 0 }
if request.held[1] then
  local lanes, ids = {}, {}
  for index, each in ipairs(request.held) do lanes[index], ids[index] = each.lane, each.run end
  local works, texts = call('HMGET', P .. 'held', unpack(lanes)), call('HMGET', P .. 'runs', unpack(ids))
  for index, id in ipairs(ids) do
    if works[index] ~= id or not texts[index] then
      reply.lost[#reply.lost + 1] = index - 1
    elseif string.find(texts[index], '"stop":', 1, true) then -- spares decoding the rest
      reply.stops[tostring(index - 1)] = (parse(texts[index]) or {}).stop
    end
  end
end

if request.parameters then require('monitoring/parameters')(request.parameters) end
if request.process then
  reply.mark = require('upkeep/processes').report_alive(request.process)
  for _, member in ipairs(request.members) do require('queue/rq_workers').register(member, request.process) end
  local ticked, swept = unpack(call('HMGET', P .. 'meta', 'ticked', 'swept'))
  if format and now - (tonumber(ticked) or 0) > 2000 then
    reply.unswept = math.abs(now - (tonumber(swept) or 0)) >= 1000
    reply.timer_at = require('queue/timers').first()
  end
end
for _, queue in ipairs(request.isolated) do reply.isolated = reply.isolated + call('ZCARD', P .. 'isolated:' .. queue) end
return answer(reply)
