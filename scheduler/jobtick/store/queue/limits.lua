-- What holds a line back. Limits are checked as a run is taken, and nothing is reserved before that. A line that a
-- worker finds held back leaves its queue's order for the limit's wait queue, where it costs nothing. A limit is named:
--   'lock NAME', 'rate KEY'
--   'task NAME'   the task is paused
--   'both ...'    for lines of one queue and priority that share a lock and a rate. Only one of them, the `agent`, waits
--                 for either. Otherwise all would move from one wait queue to the other and back, all the time
-- Once a limit has room, it is offered to the first line: that is open again, and others wait until it has started a run.
local staging, records, lines = require('core/staging'), require('core/records'), require('queue/lines')
local limits = {}

-- How many lines one script deals with.
local MOST_STEPS = 200
-- For how many ms an offer keeps out other queues. This doubles each time that a line lets one lapse.
local PATIENCE, MOST_PATIENCE = 1000, 64000
-- A score in a wait queue is the priority's rank, a round, and a number within the round.
local ROUND, FIRST_ROUND = 1e6, 1e8
local to_recheck, steps = {}, 0

function limits.waiters_key(limit)
  return P .. 'waiters:' .. limit
end

function limits.pair_of(line)
  return line.lock and line.rate and 'both ' .. line.queue .. '\t' .. line.rank .. '\t' .. line.lock .. '\t' .. line.rate
end

-- For a limit whose wait queue may now be able to move.
function limits.recheck(limit)
  if not to_recheck[limit] then to_recheck[limit], to_recheck[#to_recheck + 1] = true, limit end
  lines.move_on = limits.move_on
  staging.before_commit(limits.move_on)
end

-- From when the limit would let this run start, or nil if that is not known.
local function opens_at(limit, run)
  local kind, name = string.match(limit, '^(%a+) (.*)$')
  if kind == 'rate' then return require('queue/rates').opens_at(run) end
  if kind == 'lock' then return require('queue/locks').has_free_permit(run) and 0 or nil end
  if kind == 'task' then return not require('queue/pauses').of('task', name) and 0 or nil end
  return not lines.record(limit).agent and 0 or nil
end

-- Fair keys take turns here too: each further line of a key joins a round later. One that is `senior` goes first.
function limits.score(line, limit, senior)
  local record, start = lines.record(limit), line.rank * lines.RANK
  local first = tonumber(call('ZRANGEBYSCORE', limits.waiters_key(limit), start, start + lines.RANK - 1, 'WITHSCORES', 'LIMIT', 0, 1)[2])
  if first and senior then return first - 1 end
  local round = first and math.floor((first - start) / ROUND) or FIRST_ROUND
  record.joined = ((record.joined or 0) + 1) % ROUND
  return start + (round + (lines.record(limit .. '\t' .. line.key).size or 0)) * ROUND + record.joined
end

local function count(line, change)
  local record = lines.record(line.limit)
  lines.count(record, 'size', change)
  lines.count(record, 'runs', change * (line.size or 0))
  lines.count(lines.record(line.limit .. '\t' .. line.key), 'size', change)
  lines.count(line)
  limits.recheck(line.limit)
  return record
end

function limits.stop_waiting(line)
  local pair = limits.pair_of(line)
  if pair and lines.record(pair).agent == line.name then
    lines.record(pair).agent = nil
    lines.count(lines.record(pair))
    limits.recheck(pair)
  end
  call('ZREM', limits.waiters_key(line.limit), line.name)
  local record = count(line, -1)
  if not record.size then record.first_queue, record.mixed = nil, nil end
  line.limit = nil
end

-- `reason` is 'lock', 'rate' or 'hold', or nil to open it.
local function set_blocked(line, reason)
  local queue, was = lines.queue(line.queue), line.blocked
  lines.count(queue, was or 'ready', -line.size)
  lines.count(queue, reason or 'ready', line.size)
  lines.count(line)
  if was == 'rate' or was == 'hold' then line.excused = now end
  if was == 'hold' then line.resumed = now end
  line.blocked, line.opened = reason, not reason and now or nil
  if not reason then require('queue/order').open(line) elseif not was then require('queue/order').close(line) end
end

local function is_senior(line)
  return line.limit and (line.limit == 'lock ' .. (line.lock or '') or line.limit == 'rate ' .. (line.rate or ''))
end

local function block(line, limit)
  local kind, pair = string.match(limit, '^%a+'), limits.pair_of(line)
  if line.limit ~= limit then
    local senior = is_senior(line)
    if line.limit then limits.stop_waiting(line) end
    line.limit = limit
    local record = count(line, 1)
    record.first_queue = record.first_queue or line.queue
    record.mixed = record.mixed or record.first_queue ~= line.queue or line.queue == '' or nil
    call('ZADD', limits.waiters_key(limit), limits.score(line, limit, senior), line.name)
  end
  if kind == 'both' then
    local agent = lines.record(pair).agent
    kind = agent and lines.load(agent).blocked == 'lock' and 'lock' or 'rate'
  elseif pair and kind ~= 'task' then
    lines.record(pair).agent = line.name
    lines.count(lines.record(pair))
  end
  set_blocked(line, kind == 'task' and 'hold' or kind)
  limits.recheck(limit)
end

local function pause_of(line)
  local pause = paused and require('queue/pauses').of_task(line.task)
  return pause and 'task ' .. pause.name
end

-- Answers whether it is held.
function limits.hold_if_paused(line)
  local limit = pause_of(line)
  if limit and line.size then block(line, limit) end
  return limit
end

local function keeps_out(limit, line, run, passes)
  if (opens_at(limit, run) or math.huge) > now then return limit end
  if passes or not lines.record(limit).size then return nil end
  local first = tonumber(call('ZRANGE', limits.waiters_key(limit), 0, 0, 'WITHSCORES')[2])
  return first and first < (line.rank + 1) * lines.RANK and limit
end

local function obstacle(line, run)
  local pair, senior = limits.pair_of(line), is_senior(line)
  return pause_of(line) or (pair and not senior and keeps_out(pair, line, run, line.limit == pair))
    or (line.rate and keeps_out('rate ' .. line.rate, line, run, senior))
    or (line.lock and keeps_out('lock ' .. line.lock, line, run, senior))
end

-- For a run that a worker has come to. Answers whether its attempt may start. It takes all that it needs, or nothing.
function limits.acquire(run)
  local line = lines.load(lines.name_of(run))
  local limit = not line.blocked and obstacle(line, run)
  if limit or line.blocked then
    if run.isolated then require('queue/placement').send(run, true) end
    if limit then block(line, limit) end
    return false
  end
  if line.lock then require('queue/locks').take_permit(run) end
  if line.rate then require('queue/rates').count_start(run) end
  if line.limit then limits.stop_waiting(line) end
  line.patience = nil
  return true
end

-- For a run whose attempt has ended.
function limits.release(run)
  if require('queue/locks').leave(policy(run).lock, run.id) then limits.recheck('lock ' .. policy(run).lock) end
end

-- For a run that is cancelled or retried by hand.
function limits.lift_hold(run)
  if policy(run).rate_key and require('queue/rates').lift_hold(run) then limits.recheck('rate ' .. policy(run).rate_key) end
end

local function advance_at(time, limit)
  if call('ZADD', P .. 'timers', 'CH', time, limit) == 1 then require('queue/timers').wake_for(time) end
end

-- Within one queue, a worker comes to the line that has the offer as soon as to any other. Another queue may be busy, or
-- have no worker. Once it has let an offer lapse, it gets none until a worker has looked at it.
local function let_lapse(line, limit)
  if not lines.record(limit).mixed then return false end
  local queue, patience = lines.queue(line.queue), line.patience or PATIENCE
  if not (queue.lapsed or (paused and require('queue/pauses').of('queue', line.queue))) then
    if now < line.opened + patience then return advance_at(line.opened + patience, limit) end
    queue.lapsed, line.patience = true, math.min(2 * patience, MOST_PATIENCE)
    lines.count(queue)
  end
  limits.stop_waiting(line)
  return true
end

-- Deals with the first line of a wait queue. Answers whether that has left it.
local function step(line, limit)
  if not line.blocked then return let_lapse(line, limit) end
  local run = records.run((lines.head(line)))
  if not (run and lines.line_of(run) == line) then
    require('upkeep/lines').mend(line, true)
    return true
  end
  local opens = opens_at(limit, run)
  if not opens or opens > now then return opens and advance_at(opens, limit) end
  if limits.hold_if_paused(line) then return true end
  if line.blocked == 'hold' then limits.stop_waiting(line) end
  set_blocked(line, nil)
  return not line.limit or let_lapse(line, limit)
end

function limits.advance(limit)
  while lines.record(limit).size do
    local name = call('ZRANGE', limits.waiters_key(limit), 0, 0)[1]
    if not name then return end
    if steps >= MOST_STEPS then return advance_at(now, limit) end
    local line = lines.load(name)
    if line.limit ~= limit then call('ZREM', limits.waiters_key(limit), name) elseif not step(line, limit) then return end
    steps = steps + 1
  end
end

-- Advances each limit that is to be rechecked. It is done before a run is chosen, and before the commit.
function limits.move_on()
  local place = 1
  while to_recheck[place] do
    limits.advance(to_recheck[place])
    to_recheck[to_recheck[place]], place = nil, place + 1
  end
  to_recheck, lines.move_on = {}, nil
end

return limits
