-- What is kept for each queue, so that a burst on one delays no other and an idle one costs nothing.
--@include gathering
--@include staging

local changed_due_sets, watched_queues, other_queues = {}, {}, nil

-- Sweeps look at a queue from now until none of its runs is queued.
local function watch_queue(queue)
  if not watched_queues[queue] then call('ZADD', P .. 'busy_queues', 'NX', now, queue) end
  watched_queues[queue] = true
end

-- The next sweep drops it from `queues`, unless runs are queued.
local function review_queue(queue)
  write('ZADD', P .. 'busy_queues', now, queue)
end

-- A queue's due set repeats its part of `due`. It only lets tickers take queues in turn, so it may be out of date.
local function due_set_of(queue)
  return P .. 'due:' .. queue
end

local function note_earliest(queue)
  local earliest = call('ZRANGE', due_set_of(queue), 0, 0, 'WITHSCORES')[2]
  if earliest then call('ZADD', P .. 'due_queues', earliest, queue) else call('ZREM', P .. 'due_queues', queue) end
end

local function note_each_earliest()
  for queue in pairs(changed_due_sets) do note_earliest(queue) end
end

-- With no time, it takes the schedule out.
local function place_on_queue(id, queue, due)
  if due then write('ZADD', due_set_of(queue), due, id) else write('ZREM', due_set_of(queue), id) end
  changed_due_sets[queue] = true
  at_commit(note_each_earliest)
end

-- Where one large queue is all there is, its due set would only take memory.
local needs = {}
local function needs_due_set(queue)
  if needs[queue] == nil then
    other_queues = other_queues or call('HLEN', P .. 'queues') - 1
    needs[queue] = other_queues > 0 or (tonumber(read_field('queues', queue)) or 0) <= SHARED.SMALL_QUEUE
  end
  return needs[queue]
end
