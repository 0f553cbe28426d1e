-- Which tickers, workers and watchdogs have made progress lately.
local processes = {}

-- Tells tickers to read again who is alive, what the groups have on record, and which tasks and queues are paused.
function processes.note_roster(cause)
  call('HSET', P .. 'meta', 'roster', now .. ' ' .. cause)
end

-- Answers the process's new mark, if the request has its old one. See losses/marks.lua.
function processes.report_alive(process)
  if RQ ~= 'rq' then process.rq = RQ end
  if call('ZADD', P .. 'alive', now + process.patience, process.name) == 1 then processes.note_roster(process.name) end
  call('HSET', P .. 'processes', process.name, encode(process))
  return request.mark and require('losses/marks').renew(request.mark)
end

function processes.report_gone(name)
  local process = parse(call('HGET', P .. 'processes', name))
  if process and process.role == 'worker' then require('queue/rq_workers').unregister_all(process) end
  call('HDEL', P .. 'processes', name)
  call('ZREM', P .. 'alive', name)
  processes.note_roster('without ' .. name)
end

return processes
