-- Reads all that health checks, metrics and the dashboard's overview need. It changes nothing, and its cost
-- does not grow with the number of schedules: each list of troubles stops at `most`.
-- Takes:   most; queue, one to report on even if no schedule feeds it
-- Answers: counts, live processes, queues, troubles and statistics
local records, rq_workers = require('core/records'), require('queue/rq_workers')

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

local reply = {
  rq = RQ, refusal = require('core/commands').refusal_to_write(),
  stepped = call('HGET', P .. 'meta', 'stepped'), unfounded = some('unfounded'),
  schedules = call('ZCARD', P .. 'due'),
  paused = call('ZCOUNT', P .. 'due', SHARED.PAUSED, SHARED.PAUSED),
  finished = call('ZCOUNT', P .. 'due', SHARED.FINISHED, SHARED.FINISHED),
  failing = call('ZCARD', P .. 'failing'),
  running = call('HLEN', P .. 'held'),
  timers = call('ZCARD', P .. 'timers') + call('ZCARD', P .. 'retrying') + call('ZCARD', P .. 'suspended'),
  waits = fields(call('HGETALL', P .. 'waits')),
  stats = call('HGETALL', P .. 'stats'),
  incident_count = call('HLEN', P .. 'incidents'),
  emptied = call('HGET', P .. 'conditions', 'emptied:'),
  broken = some('broken'), broken_count = call('HLEN', P .. 'broken'),
  unannounced = call('LLEN', P .. 'unannounced'),
  lacking = require('queue/lacking').list(true),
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
for _, queue in ipairs(wanted) do
  local workers, ours = rq_workers.count(queue)
  local oldest, since = unpack(call('ZRANGE', P .. 'queued:' .. queue, 0, 0, 'WITHSCORES'))
  if oldest and now - since > SHARED.LATE then note_stall(oldest, { queue = queue, since = tonumber(since) }) end
  reply.queues[queue] = { depth = call('LLEN', require('queue/jobs').queue_key(queue)), stock_workers = workers - ours,
    oldest = tonumber(since) }
end

for name, list in pairs(require('monitoring/troubles')) do
  reply[name], reply.counts[name] = {}, call('ZCOUNT', list.key, '-inf', list.up_to)
  for index, id in ipairs(choose(list.key, reply.counts[name])) do reply[name][index] = list.read(id) end
end

return answer(reply)
