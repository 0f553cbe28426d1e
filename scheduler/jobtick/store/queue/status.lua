-- Describes where locks, rates and queues stand, for those who only look.
local records, locks, rates = require('core/records'), require('queue/locks'), require('queue/rates')
local status = {}

local NAMED, workers_on = 3, {}

function status.outlines(ids, most)
  local found = {}
  for index = 1, math.min(#ids, most) do
    local run = records.run(ids[index])
    found[#found + 1] = run and { id = run.id, name = run.schedule or run.task, state = run.state }
  end
  return found
end

function status.workers(queue)
  workers_on[queue] = workers_on[queue] or require('queue/rq_workers').count(queue)
  return workers_on[queue]
end

function status.waiters_key(kind, name)
  return kind == 'queue' and P .. 'queued:' .. name or require('queue/limits').waiters_key(kind, name)
end

-- Runs under one name may give different sizes. This is that of the next to go, or else of one that has gone.
function status.of(kind, name, most_holders)
  local key = status.waiters_key(kind, name)
  local first = call('ZRANGE', key, 0, NAMED - 1)
  local found = { kind = kind, name = name, waiting = call('ZCARD', key), first = status.outlines(first, NAMED) }
  local head, holders = records.run(first[1]), {}
  if kind == 'queue' then
    found.size, found.taken = status.workers(name), 0
  elseif kind == 'lock' then
    holders = locks.load(name).holders
    found.taken, found.size = #holders, policy(head or records.run(holders[1]) or NONE).lock_size or DEFAULT.lock_size
  else
    holders = call('ZRANGE', rates.reserved_key(name), 0, (most_holders or NAMED) - 1)
    local rate, rules = rates.load(name), policy(head or records.run(holders[1]) or NONE)
    found.taken = call('ZCARD', rates.reserved_key(name))
    found.size, found.span = rules.rate or rate.most, rules.rate_span or rate.span
    found.held_until = rate.hold > now and rate.hold or nil
    found.opens = head and policy(head).rate and rates.opens_at(head, found.taken) or nil
  end
  found.holders = status.outlines(holders, most_holders or NAMED)
  return found
end

return status
