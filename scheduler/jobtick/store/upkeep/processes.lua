-- Which tickers, workers and watchdogs have made progress lately.
local processes = {}

function processes.report_alive(process)
  if RQ ~= 'rq' then process.rq = RQ end
  call('ZADD', P .. 'alive', now + process.patience, process.name)
  call('HSET', P .. 'processes', process.name, encode(process))
end

function processes.report_gone(name)
  local process = parse(call('HGET', P .. 'processes', name))
  if process and process.role == 'worker' then require('queue/rq_workers').unregister_all(process) end
  call('HDEL', P .. 'processes', name)
  call('ZREM', P .. 'alive', name)
end

return processes
