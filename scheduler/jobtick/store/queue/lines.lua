-- The runs that lack only a worker, a permit or a start under a rate wait in lines. A line has those that are alike in
-- queue, priority, fair key, task, lock and rate key, so whatever holds one of them back holds back all.
--   line:LINE         its runs, by position: the time in microseconds, less FRONT for those that go first
--   lines:QUEUE KEY   a fair key's open lines, by no more than their first positions. KEY starts with the priority's rank
--   turns:QUEUE       the fair keys that have an open line, in the order in which they are served
--   open:QUEUE        the open lines, by since when their first run could start, plus NEVER at low priority
-- A line that is held back is in none of the last three. See limits.lua.
-- The hash `lines` has a record for each line, queue and limit that has runs. It counts them, as records.py says.
local staging, records = require('core/staging'), require('core/records')
-- limits.lua sets `move_on` while a wait queue may be able to move.
local lines = { FRONT = 4e15, RANK = 1e15, move_on = nil }

local RANKS = { high = '0', low = '2' }
local loaded, changed, moved, heads = {}, {}, {}, {}

-- A record's `facts` can be read like its fields, and are not stored.
function lines.record(field, facts)
  if not loaded[field] then
    facts = facts or {}
    facts.field = field
    loaded[field] = setmetatable(parse(staging.get('lines', field)) or {}, { __index = facts })
  end
  return loaded[field]
end

-- External runs have the queue ''.
function lines.queue(name)
  local field = 'queue ' .. name
  return loaded[field] or lines.record(field, { name = name })
end

function lines.load(name)
  if loaded[name] then return loaded[name] end
  local queue, key, task, lock, rate = string.match(name, '^(.-)\t(.-)\t(.-)\t(.-)\t(.*)$')
  records.loaded.line[name] = false
  return lines.record(name, { name = name, queue = queue, key = key, task = task, rank = tonumber(string.sub(key, 1, 1)),
    lock = lock ~= '' and lock or nil, rate = rate ~= '' and rate or nil })
end

function lines.name_of(run)
  local rules = run.policy or NONE
  local task = run.task or rules.task or run.schedule
  return (run.caller and '' or rules.queue or prefix) .. '\t' .. (RANKS[rules.priority] or '1') .. (rules.fair_key or task)
    .. '\t' .. task .. '\t' .. (rules.lock or '') .. '\t' .. (rules.rate_key or '')
end

-- The id and the position of its first run. It reads so many `ahead` with their records, if it has to read at all.
function lines.head(line, ahead)
  local head = heads[line]
  if not (head and head[head.at]) then
    head = call('ZRANGE', P .. 'line:' .. line.name, 0, ahead or 0, 'WITHSCORES')
    head.at, heads[line] = 1, head
    if head[5] then require('core/prefetch').line(head) end
  end
  return head[head.at], tonumber(head[head.at + 1])
end

local function note_since(line)
  local position = line.size and not line.blocked and select(2, lines.head(line))
  local since = position and math.max(math.floor(position % lines.FRONT / 1000), line.opened or 0)
  if since and since ~= line.since then
    staging.write('ZADD', P .. 'open:' .. line.queue, since + (line.rank == 2 and SHARED.NEVER or 0), line.name)
  end
  line.since = since or nil
end

local function write()
  for line in pairs(moved) do note_since(line) end
  for record in pairs(changed) do
    if record.name and not record.queue and record.name ~= '' then require('queue/tickets').settle(record) end
    staging.set('lines', record.field, (record.size or record.agent) and encode(record) or false)
  end
  changed, moved = {}, {}
end

-- Counts are left out of records when they are zero. With no field, it only has the record written.
function lines.count(record, field, change)
  if field then
    local count = (record[field] or 0) + change
    record[field] = count > 0 and count or nil
  end
  if changed[record] then return end
  changed[record] = true
  staging.before_commit(write)
end

function lines.resize(line, change)
  local queue = lines.queue(line.queue)
  if not queue.size and change > 0 and queue.name ~= '' then require('queue/tickets').watch(queue.name) end
  lines.count(line, 'size', change)
  lines.count(queue, 'size', change)
  lines.count(queue, line.blocked or 'ready', change)
  if line.limit then lines.count(lines.record(line.limit), 'runs', change) end
end

-- The score in `turns` that is behind all others of its rank, or `first` behind only those that have missed a turn.
function lines.turn(line, first)
  local queue = lines.queue(line.queue)
  lines.count(queue, 'turn', 1)
  return line.rank * lines.RANK + (first and 0 or SHARED.NEVER) + queue.turn
end

-- One that has been offered a limit had its turn when it was held back, so it goes first.
function lines.open(line)
  local position = select(2, lines.head(line))
  call('ZADD', P .. 'lines:' .. line.queue .. ' ' .. line.key, position - (line.limit and lines.FRONT or 0), line.name)
  call('ZADD', P .. 'turns:' .. line.queue, 'NX', lines.turn(line, line.limit), line.key)
  line.since, moved[line] = nil, true
  lines.count(line)
end

function lines.close(line)
  local key = P .. 'lines:' .. line.queue .. ' ' .. line.key
  call('ZREM', key, line.name)
  if call('EXISTS', key) == 0 then call('ZREM', P .. 'turns:' .. line.queue, line.key) end
  staging.write('ZREM', P .. 'open:' .. line.queue, line.name)
  line.since, heads[line] = nil, nil
end

-- `place` is true for the front, or a position that the run is to keep.
function lines.add(run, place)
  local line = lines.load(lines.name_of(run))
  local queue, is_new = lines.queue(line.queue), not line.size
  if now * 1000 > (queue.at or 0) * 1000 + (queue.after or 0) then queue.at, queue.after = now, nil else lines.count(queue, 'after', 1) end
  local position = tonumber(place) or queue.at * 1000 + (queue.after or 0) - (place and lines.FRONT or 0)
  staging.write('ZADD', P .. 'line:' .. line.name, position, run.id)
  lines.resize(line, 1)
  if is_new then
    heads[line] = { run.id, position, at = 1 }
    lines.open(line)
    if paused then require('queue/limits').hold_if_paused(line) end
  elseif place then
    heads[line], moved[line] = nil, true
    call('ZADD', P .. 'lines:' .. line.queue .. ' ' .. line.key, 'XX', 'LT', position, line.name)
  end
end

function lines.remove(line, id)
  local head = heads[line]
  if head and head[head.at] == id then head.at = head.at + 2 else heads[line] = nil end
  staging.write('ZREM', P .. 'line:' .. line.name, id)
  lines.resize(line, -1)
  moved[line] = true
  if line.size then return end
  if not line.blocked then lines.close(line) end
  if line.limit then require('queue/limits').stop_waiting(line) end
  line.blocked, line.opened, line.excused, line.resumed, line.patience = nil, nil, nil, nil, nil
end

-- For a line whose set has been changed by other means.
function lines.forget_head(line)
  heads[line] = nil
end

return lines
