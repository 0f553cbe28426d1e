-- RQ's register of workers. Each process of our workers is in it, with its supervisor's name under `jobtick`.
-- One that takes no more runs is listed under no queue.
local rq_workers = {}

function rq_workers.register(child, supervisor)
  local key, time = RQ .. ':worker:' .. child.name, require('queue/rq').now()
  call('HSETNX', key, 'birth', time)
  call('HSET', key, 'last_heartbeat', time, 'queues', table.concat(supervisor.queues, ','), 'jobtick', supervisor.name,
    'hostname', supervisor.host, 'pid', child.pid, 'state', child.busy and 'busy' or 'idle')
  call('PEXPIRE', key, supervisor.patience)
  call('SADD', RQ .. ':workers', key)
  for _, queue in ipairs(supervisor.queues) do call(child.takes_runs and 'SADD' or 'SREM', RQ .. ':workers:' .. queue, key) end
end

function rq_workers.unregister(key, queues)
  call('DEL', key)
  call('SREM', RQ .. ':workers', key)
  for _, queue in ipairs(queues) do call('SREM', RQ .. ':workers:' .. queue, key) end
end

-- Takes a supervisor's processes out of the register, and with them any name whose record has expired.
function rq_workers.unregister_all(supervisor)
  for _, key in ipairs(call('SRANDMEMBER', RQ .. ':workers', 2000)) do
    if call('HGET', key, 'jobtick') == supervisor.name or call('EXISTS', key) == 0 then
      rq_workers.unregister(key, supervisor.queues)
    end
  end
end

-- How many live processes serve a queue, and how many of them are ours.
function rq_workers.count(queue)
  local stock, ours = 0, 0
  for _, key in ipairs(call('SRANDMEMBER', RQ .. ':workers:' .. queue, 1000)) do
    local birth, death, supervisor = unpack(call('HMGET', key, 'birth', 'death', 'jobtick'))
    if supervisor then ours = ours + 1 elseif birth and not death then stock = stock + 1 end
  end
  return stock + ours, ours
end

-- How many of RQ's own live workers serve each queue, at a cost that does not grow with the number of queues.
function rq_workers.count_stock()
  local counts = {}
  for _, key in ipairs(call('SRANDMEMBER', RQ .. ':workers', 5000)) do
    local birth, death, supervisor = unpack(call('HMGET', key, 'birth', 'death', 'jobtick'))
    local queues = birth and not (death or supervisor) and call('HGET', key, 'queues')
    for queue in string.gmatch(queues or '', '[^,]+') do counts[queue] = (counts[queue] or 0) + 1 end
  end
  return counts
end

return rq_workers
