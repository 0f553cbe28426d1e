-- Which tickers, workers and watchdogs have made progress lately.
--@include rq_workers

local function report_alive(process)
  if RQ ~= 'rq' then process.rq = RQ end
  call('ZADD', P .. 'alive', now + process.patience, process.name)
  call('HSET', P .. 'processes', process.name, encode(process))
end

local function report_gone(name)
  local process = parse(call('HGET', P .. 'processes', name))
  if process then unregister_workers_of(process) end
  call('HDEL', P .. 'processes', name)
  call('ZREM', P .. 'alive', name)
end
