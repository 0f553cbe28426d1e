-- Which tickers, workers and watchdogs have made progress lately.

local function report_alive(process)
  call('HSET', P .. 'processes', process.name, encode(process))
  call('ZADD', P .. 'alive', now + process.patience, process.name)
end

local function report_gone(name)
  call('HDEL', P .. 'processes', name)
  call('ZREM', P .. 'alive', name)
end
