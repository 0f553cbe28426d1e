-- One step through what keeps workers busy, or will within a minute. Whatever a pause holds is left out.
-- Takes:   source: 'held', 'ready', or one of the sorted sets of things that have a time; the `cursor` of the step before
-- Answers: `runs`, a count for each queue; a `cursor` if there may be more. For 'ready', it has each queue that is known
local records, lines, read_ahead = require('core/records'), require('queue/lines'), require('core/read_ahead')

local STEP, SOON = 500, now + 60000
local reply, first = { runs = {} }, tonumber(request.cursor) or 0

local function add(queue, count)
  if queue ~= '' then reply.runs[queue] = (reply.runs[queue] or 0) + count end
end

local function add_one(record, is_running)
  if not record or policy(record).external or (paused and not is_running and require('queue/pauses').holding(record)) then return end
  add(policy(record).queue or prefix, 1)
end

-- How many of a line's runs its limits would let start together.
local function most_of(line)
  local rules = (line.lock or line.rate) and policy(records.run((lines.head(line))) or NONE) or NONE
  return math.min(line.size or 0, rules.rate or math.huge, rules.lock and (rules.lock_size or DEFAULT.lock_size) or math.huge)
end

local function is_held(queue)
  return paused and require('queue/pauses').of('queue', queue)
end

local function add_ready()
  local queues, room = call('ZRANGE', P .. 'busy_queues', first, first + STEP / 10 - 1), STEP
  for _, queue in ipairs(queues) do
    local count = (lines.queue(queue).ready or 0) + call('ZCARD', P .. 'isolated:' .. queue)
    for _, name in ipairs(call('ZRANGE', P .. 'open:' .. queue, 0, math.max(room, 10) - 1)) do
      count, room = count - (lines.load(name).size or 0) + most_of(lines.load(name)), room - 1
    end
    add(queue, is_held(queue) and 0 or math.max(count, 0))
  end
  for _, queue in ipairs(first == 0 and call('ZRANGE', P .. 'idle_queues', 0, -1) or NONE) do add(queue, 0) end
  reply.cursor = #queues == STEP / 10 and first + #queues or nil
end

local function add_running()
  local found, ids = call('HSCAN', P .. 'held', request.cursor or 0, 'COUNT', STEP), {}
  for index = 2, #found[2], 2 do
    local queue = string.match(found[2][index], '^(%S+) ')
    if queue then add(queue, 1) else ids[#ids + 1] = found[2][index] end
  end
  read_ahead.fields('runs', ids)
  for _, id in ipairs(ids) do add_one(records.run(id), true) end
  reply.cursor = found[1] ~= '0' and found[1] or nil
end

local function add_timed(member)
  if request.source == 'due' then return add_one(records.schedule(member)) end
  if not string.find(member, ' ', 1, true) then return add_one(records.run(member)) end
  local name = string.find(member, '^rate ') and call('ZRANGE', require('queue/limits').waiters_key(member), 0, 0)[1]
  local line = name and lines.load(name)
  if line and line.blocked and not is_held(line.queue) then add(line.queue, most_of(line)) end
end

if request.source == 'ready' then
  add_ready()
elseif request.source == 'held' then
  add_running()
else
  local count = math.min(call('ZCOUNT', P .. request.source, '-inf', SOON) - first, STEP)
  local members = count > 0 and call('ZRANGE', P .. request.source, first, first + count - 1) or NONE
  read_ahead.fields(request.source == 'due' and 'states' or 'runs', members)
  for _, member in ipairs(members) do add_timed(member) end
  reply.cursor = count == STEP and first + STEP or nil
end
return encode(reply)
