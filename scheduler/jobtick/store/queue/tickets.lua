-- While a queue has a run that could start, its RQ list has a ticket: a job that stands for no run in particular.
-- It wakes our workers, which leave it there. A stock worker pops it, and then asks for the next run as ours do.
local staging = require('core/staging')
local tickets = {}

local MOST = 32
local seen = {}

-- The start of a queue's RQ list: its `tickets`, the other `jobs`, and which of them all is `first`.
function tickets.look(name)
  if seen[name] then return seen[name] end
  local found = { tickets = {}, jobs = {}, stem = 'ticket-' .. string.sub(redis.sha1hex(prefix .. ' ' .. name), 1, 8) .. '-' }
  for _, job in ipairs(call('LRANGE', RQ .. ':queue:' .. name, 0, MOST)) do
    found.first = found.first or job
    table.insert(string.sub(job, 1, #found.stem) == found.stem and found.tickets or found.jobs, job)
  end
  seen[name] = found
  return found
end

-- Takes the first job that is no ticket of ours.
function tickets.pop_other(name)
  local key, job = RQ .. ':queue:' .. name, tickets.look(name).jobs[1]
  if not job then return nil end
  call('LREM', key, 1, job)
  staging.on_failure('LPUSH', key, job)
  seen[name] = nil
  return job
end

-- Sweeps look at a queue from now until its lines are empty.
function tickets.watch(name)
  local known = staging.known.queues
  if not (known or NONE)[name] then call('HSETNX', P .. 'queues', name, '0') end
  if known then known[name] = known[name] or nil end
  call('ZADD', P .. 'busy_queues', 'NX', now, name)
end

-- For a queue's record. A stock worker leaves a ticket for each of its kind, so that none waits for another to start.
function tickets.settle(queue)
  if request.migrating then return end -- the first sweep does it
  local found, is_held = tickets.look(queue.name), paused and require('queue/pauses').of('queue', queue.name)
  local most = (is_held or queue.is_barren) and 0 or math.min(queue.ready or 0, MOST)
  local least = 1
  if request.stock and most > 1 then
    local all, ours = require('queue/rq_workers').count(queue.name)
    least = math.max(all - ours, 1)
  end
  while #found.tickets > most do
    local job = table.remove(found.tickets)
    call('LREM', RQ .. ':queue:' .. queue.name, 1, job)
    call('DEL', RQ .. ':job:' .. job)
  end
  while #found.tickets < math.min(least, most) do
    queue.ticket = string.format('%d-%d', now, (string.match(queue.ticket or '', '%d+$') or 0) + 1)
    local job = found.stem .. queue.ticket
    require('queue/rq').push_ticket(queue.name, job, found.jobs[1])
    table.insert(found.tickets, job)
  end
end

return tickets
