-- Each queue's own due set, `due:QUEUE`, repeats its part of `due`. It only lets tickers take queues in turn, so that a
-- burst on one delays no other, and it may be out of date. `due_queues` has the earliest time in each.
local staging = require('core/staging')
local due_queues = {}

local changed = {}

function due_queues.note_earliest(queue)
  local earliest = call('ZRANGE', P .. 'due:' .. queue, 0, 0, 'WITHSCORES')[2]
  if earliest then call('ZADD', P .. 'due_queues', earliest, queue) else call('ZREM', P .. 'due_queues', queue) end
end

local function note_each_earliest()
  for queue in pairs(changed) do due_queues.note_earliest(queue) end
end

-- With no time, it takes the schedule out.
function due_queues.place(id, queue, due)
  if due then staging.write('ZADD', P .. 'due:' .. queue, due, id) else staging.write('ZREM', P .. 'due:' .. queue, id) end
  changed[queue] = true
  staging.before_commit(note_each_earliest)
end

return due_queues
