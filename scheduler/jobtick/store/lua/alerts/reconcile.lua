-- Opens and closes the incidents that only a watchdog can see, such as no ticker. Safe to send twice.
-- Takes:   process; `seen_at`, the time of the survey; firing (key to kind, schedule, message); `unsure`, the
--          kinds of which more may be firing than are listed, so that none of them is closed
-- Answers: 'applied', or 'stale' if another watchdog has sent a later view
--@include incidents
--@include processes

report_alive(request.process)
local latest = tonumber(call('HGET', P .. 'meta', 'reconciled')) or 0
if request.seen_at < latest and latest <= now then return answer({ status = 'stale' }) end
call('HSET', P .. 'meta', 'reconciled', request.seen_at)

local open, count = call('HGETALL', P .. 'conditions'), 0
for index = 1, #open, 2 do
  local key, text = open[index], open[index + 1]
  if request.firing[key] or request.unsure[string.match(key, '^[^:]*')] then
    request.firing[key], count = nil, count + 1
  else
    call('HDEL', P .. 'conditions', key)
    announce('resolved', text)
  end
end

for key, incident in pairs(request.firing) do
  -- This bounds the work of later rounds. The kinds that concern no one schedule are few, and always get in.
  if count < 2000 or not incident.schedule then
    incident.id, incident.since = incident.kind .. '-' .. call('HINCRBY', P .. 'meta', 'incidents', 1) .. '-' .. now, now
    local text = encode(incident)
    call('HSET', P .. 'conditions', key, text)
    announce('firing', text)
    count = count + 1
  end
end
return answer({ status = 'applied' })
