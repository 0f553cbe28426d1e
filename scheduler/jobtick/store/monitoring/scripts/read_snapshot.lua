-- Reads all that health checks, metrics and the dashboard's overview need. It changes nothing, and its cost
-- does not grow with the number of schedules: each list of troubles stops at `most`.
-- Takes:   most; queue, one to report on even if no schedule feeds it
-- Answers: counts, live processes, queues, troubles and statistics
local records, lines, rq_workers = require('core/records'), require('queue/lines'), require('queue/rq_workers')

-- Up to this many queues, it reads the length of each, and so sees plain RQ jobs too.
local FEW_QUEUES = 100
local most = request.most

local function fields(list)
  local map = {}
  for index = 1, #list, 2 do map[list[index]] = list[index + 1] end
  return map
end

local function some(hash)
  local key, map, cursor, count = P .. hash, {}, '0', 0
  repeat
    local found = call('HSCAN', key, cursor, 'COUNT', most)
    for index = 1, #found[2], 2 do map[found[2][index]], count = found[2][index + 1], count + 1 end
    cursor = found[1]
  until cursor == '0' or count >= most
  return map
end

-- Up to `most` of the first `count` members of a sorted set. So that a storm hides no other trouble, it looks at
-- both ends, and first takes a few of each family: the ids that start with the same word.
local function choose(key, count, labels)
  if count <= most then return count > 0 and call('ZRANGE', key, 0, count - 1) or {} end
  local ids, edge = call('ZRANGE', key, math.max(count - 5 * most, 0), count - 1), math.min(5 * most, count - 5 * most)
  for _, id in ipairs(edge > 0 and call('ZRANGE', key, 0, edge - 1) or {}) do ids[#ids + 1] = id end
  local chosen, rest, sizes = {}, {}, {}
  for index = #ids, 1, -1 do
    local skip = labels and string.find(ids[index], ':', 1, true)
    local family = string.match(ids[index], '%a+', skip) or ''
    sizes[family] = (sizes[family] or 0) + 1
    table.insert(sizes[family] <= 5 and chosen or rest, ids[index])
  end
  for index = 1, most - #chosen do chosen[#chosen + 1] = rest[index] end
  return { unpack(chosen, 1, most) }
end

local function some_incidents(count)
  if count <= most then return some('incidents') end
  local map, found = {}, 0
  for _, label in ipairs(choose(P .. 'failing', call('ZCARD', P .. 'failing'), true)) do
    for kind in pairs(require('alert_kinds').FAILING) do
      local key = records.name(require('core/owners').labelled(label), kind)
      map[key] = call('HGET', P .. 'incidents', key) or nil
      found = found + (map[key] and 1 or 0)
    end
  end
  for key, text in pairs(found < most and some('incidents') or {}) do map[key] = text end
  return map
end

-- A lane may also hold a plain RQ job, which has a space in its name.
local function count_running()
  local count = 0
  for _, work in pairs(fields(call('HGETALL', P .. 'held'))) do
    if not string.find(work, ' ', 1, true) then count = count + 1 end
  end
  return count
end

local reply = {
  rq = RQ, refusal = require('core/commands').refusal_to_write(),
  stepped = call('HGET', P .. 'meta', 'stepped'), unfounded = some('unfounded'),
  schedules = call('ZCARD', P .. 'due'),
  paused = call('ZCOUNT', P .. 'due', SHARED.PAUSED, SHARED.PAUSED),
  finished = call('ZCOUNT', P .. 'due', SHARED.FINISHED, SHARED.FINISHED),
  failing = call('ZCARD', P .. 'failing'),
  running = count_running(),
  timers = call('ZCARD', P .. 'timers') + call('ZCARD', P .. 'retrying') + call('ZCARD', P .. 'suspended'),
  waits = fields(call('HGETALL', P .. 'waits')),
  stats = call('HGETALL', P .. 'stats'),
  incident_count = call('HLEN', P .. 'incidents'),
  emptied = call('HGET', P .. 'conditions', 'emptied:'),
  broken = some('broken'), broken_count = call('HLEN', P .. 'broken'),
  outboxes = some('outboxes'),
  unannounced = call('LLEN', P .. 'unannounced'),
  lacking = require('queue/lacking').list(true),
  pauses = paused and fields(call('HGETALL', P .. 'pauses')) or {},
  processes = {}, queues = {}, stock_workers = {}, counts = {},
}
for id in pairs(reply.unfounded) do reply.unfounded[id] = call('HGET', P .. 'followers', id) or '' end
reply.incidents = some_incidents(reply.incident_count)

for index, name in ipairs(call('ZRANGEBYSCORE', P .. 'alive', now, '+inf')) do
  reply.processes[index] = call('HGET', P .. 'processes', name)
end

local queues = fields(call('HGETALL', P .. 'queues'))
if request.queue then queues[request.queue] = queues[request.queue] or '0' end
for field in pairs(reply.waits) do
  local queue = string.match(field, ' (.*)')
  queues[queue] = queues[queue] or '0'
end
reply.schedules_on = queues

reply.stalls = {}
local function note_stall(id, stall)
  local run = #reply.stalls < most and records.run(id)
  if not run then return end
  stall.run, stall.owner, stall.enqueued = id, run.schedule or run.task, run.task and true
  table.insert(reply.stalls, stall)
end

for _, key in ipairs(call('ZRANGEBYSCORE', P .. 'long_holds', now + 1, '+inf', 'LIMIT', 0, most)) do
  local rate = require('queue/rates').load(key)
  if rate.hold > now then note_stall(rate.by, { rate = key, held_until = rate.hold }) end
end

-- Of many queues, only those where runs are queued are looked into.
local wanted = {}
for queue in pairs(queues) do wanted[#wanted + 1] = queue end
if #wanted > FEW_QUEUES then
  wanted, reply.stock_workers = call('ZRANGE', P .. 'busy_queues', 0, -1), rq_workers.count_stock()
  wanted[#wanted + 1] = request.queue
end

-- Since when the run has been able to start that has waited longest, among those of low priority or the others.
-- A line stays open until a worker comes to it, so one of the first may be held back by now.
local function longest_wait(queue, offset, patience)
  local found = call('ZRANGEBYSCORE', P .. 'open:' .. queue.name, offset, offset + SHARED.NEVER - 1, 'WITHSCORES', 'LIMIT', 0, 10)
  for index = 1, #found, 2 do
    local line, since = lines.load(found[index]), math.max(found[index + 1] - offset, queue.resumed or 0)
    local run = now - since > patience and records.run((lines.head(line)))
    if not (run and index < 19 and require('queue/status').wait_of(run)) then
      if run then note_stall(run.id, { queue = queue.name, since = since }) end
      return math.min(since, now)
    end
  end
  return found[1] and now
end

for _, name in ipairs(wanted) do
  local workers, ours = rq_workers.count(name)
  local queue, isolated = lines.queue(name), call('ZCARD', P .. 'isolated:' .. name)
  local jobs = call('LLEN', RQ .. ':queue:' .. name) - #require('queue/tickets').look(name).tickets
  local found = { depth = (queue.ready or 0) + isolated + jobs, jobs = jobs, stock_workers = workers - ours,
    lock = queue.lock, rate = queue.rate, pause = queue.hold }
  if paused and require('queue/pauses').of('queue', name) then
    found.depth, found.jobs, found.pause = 0, 0, found.depth - jobs + (queue.hold or 0)
  elseif queue.ready or isolated > 0 then
    local first_isolated = tonumber(call('ZRANGE', P .. 'isolated:' .. name, 0, 0, 'WITHSCORES')[2])
    found.pressing = math.min(longest_wait(queue, 0, SHARED.LATE) or now, first_isolated or now)
    found.oldest = math.min(found.pressing, longest_wait(queue, SHARED.NEVER, SHARED.DAY) or now)
  end
  reply.queues[name] = found
end

for name, list in pairs(require('monitoring/troubles')) do
  reply[name], reply.counts[name] = {}, call('ZCOUNT', list.key, '-inf', list.up_to)
  for index, id in ipairs(choose(list.key, reply.counts[name])) do reply[name][index] = list.read(id) end
end

return answer(reply)
