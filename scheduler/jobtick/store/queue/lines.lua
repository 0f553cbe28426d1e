-- The runs that lack only a worker, a permit or a start under a rate wait in lines. A line has those that are alike in
-- queue, priority, fair key, task, lock and rate key, so whatever holds one of them back holds back all.
--   line:LINE         its runs, by position: the time in microseconds, less FRONT for those that go first
--   lines:QUEUE KEY   a fair key's open lines, by no more than their first positions. KEY starts with the priority's rank
--   turns:QUEUE       the fair keys that have an open line, in the order in which they are served
--   open:QUEUE        the open lines, by since when their first run could start, plus NEVER at low priority
-- A line that is held back is in none of the last three. See order.lua and limits.lua.
-- The hash `lines` has a record for each line, queue and limit that has runs. It counts them, as records.py says.
local staging, records = require('core/staging'), require('core/records')
-- What has been read of each line's start, and the lines whose first run may have changed.
local heads, moved = {}, {}
-- limits.lua sets `move_on` while a wait queue may be able to move.
local lines = { FRONT = 4e15, RANK = 1e15, move_on = nil, heads = heads, moved = moved }

local RANKS = { high = '0', low = '2' }
local loaded, changed = {}, {}

-- A record's `facts` can be read like its fields, and are not stored.
function lines.record(field, facts)
  if not loaded[field] then
    facts = facts or {}
    facts.field = field
    loaded[field] = setmetatable(parse(staging.get('lines', field)) or {}, { __index = facts })
  end
  return loaded[field]
end

function lines.note(record, fact, value)
  getmetatable(record).__index[fact] = value
end

-- External runs have the queue ''.
function lines.queue(name)
  local field = 'queue ' .. name
  return loaded[field] or lines.record(field, { name = name, has_tickets = name ~= '' })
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

function lines.line_of(run)
  return run.state == 'queued' and not (run.wait or run.isolated) and lines.load(lines.name_of(run)) or nil
end

-- The id and the position of its first run. It reads so many `ahead` with their records, if it has to read at all.
function lines.head(line, ahead)
  local head = heads[line]
  if not (head and head[head.at]) then
    head = call('ZRANGE', P .. 'line:' .. line.name, '0', ahead == 1 and '1' or ahead or '0', 'WITHSCORES')
    head.at, heads[line] = 1, head
    if head[5] then require('core/read_ahead').line(head) end
  end
  return head[head.at], tonumber(head[head.at + 1])
end

local function note_since(line)
  local position = line.size and not line.blocked and select(2, lines.head(line))
  local since = position and string.format('%d', math.max(position % lines.FRONT / 1000, line.opened or 0))
  if since and since ~= line.since then
    staging.write('ZADD', P .. 'open:' .. line.queue, since + (line.rank == 2 and SHARED.NEVER or 0), line.name)
  end
  line.since = since or nil
end

local function write()
  for line in pairs(moved) do
    note_since(line)
    moved[line] = nil
  end
  for record in pairs(changed) do
    if record.has_tickets and not (record.has_only_a_ticket and record.ready) then require('queue/tickets').settle(record) end
    staging.set('lines', record.field, (record.size or record.agent) and encode(record) or false)
  end
  changed = {}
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
  change = math.max(change, -(line.size or 0)) -- a failed script may have added a run that it never counted
  if not queue.size and change > 0 and queue.has_tickets then require('queue/tickets').watch(queue.name) end
  lines.count(line, 'size', change)
  lines.count(queue, 'size', change)
  lines.count(queue, line.blocked or 'ready', change)
  if line.limit then lines.count(lines.record(line.limit), 'runs', change) end
end

function lines.remove(line, id)
  local head = heads[line]
  if head and head[head.at] == id then head.at = head.at + 2 else heads[line] = nil end
  staging.write('ZREM', P .. 'line:' .. line.name, id)
  lines.resize(line, -1)
  moved[line] = true
  if line.size then return end
  if not line.blocked then require('queue/order').close(line) end
  if line.limit then require('queue/limits').stop_waiting(line) end
  line.blocked, line.opened, line.excused, line.resumed, line.patience = nil, nil, nil, nil, nil
end

return lines
