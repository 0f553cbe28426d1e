-- Looks after the queues that have runs. `tell` is given each thing done.
local staging, records, lines = require('core/staging'), require('core/records'), require('queue/lines')
local queues = {}

-- For how many ms a stock worker may have a ticket before it has asked for its run.
local TICKET_PATIENCE = 5000
-- How many queues that nothing uses any more are remembered, so that their demand is 0 and not absent.
local MOST_IDLE = 1000

-- Only our workers look among the isolated runs.
local function free_isolated(name)
  local key = P .. 'isolated:' .. name
  local ids = call('ZRANGE', key, 0, SHARED.BATCH - 1)
  if not ids[1] or select(2, require('queue/rq_workers').count(name)) > 0 then return ids[1] end
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.isolated then require('queue/placement').send(run, true) else call('ZREM', key, id) end
  end
  return true
end

local function replace_lost_ticket(queue, tell)
  local made = string.match(queue.ticket or '0', '^%d+')
  if math.abs(now - made) < TICKET_PATIENCE or (paused and require('queue/pauses').of('queue', queue.name)) then return end
  if call('EXISTS', P .. 'turns:' .. queue.name) == 1 then
    if require('queue/tickets').look(queue.name).tickets[1] then return end
    lines.count(queue)
    if queue.ticket then tell('recovered', { task = queue.name }) end
  elseif call('EXISTS', P .. 'open:' .. queue.name, P .. 'suspects') == 0 then -- a damaged record has left it miscounted
    lines.count(queue, 'size', -queue.ready)
    queue.ready = nil
  end
end

local function forget(name)
  staging.set('queues', name, false)
  if name == prefix then return end
  call('ZADD', P .. 'idle_queues', now, name)
  if call('ZCARD', P .. 'idle_queues') > MOST_IDLE then call('ZREM', P .. 'idle_queues', call('ZRANGE', P .. 'idle_queues', 0, 0)[1]) end
end

-- For a member of `busy_queues`.
function queues.check(name, tell)
  local queue, has_isolated = lines.queue(name), free_isolated(name)
  if queue.ready then replace_lost_ticket(queue, tell) end
  if queue.size or has_isolated then return call('ZADD', P .. 'busy_queues', now + 900, name) end
  staging.after_commit('ZREM', P .. 'busy_queues', name)
  if (tonumber(staging.get('queues', name)) or 1) <= 0 then forget(name) end
end

return queues
