-- A schedule's place in the due set, and in the set of those watched for being overdue.
local staging, records = require('core/staging'), require('core/records')
local due_set, needed, queue_count = {}, {}, nil

-- Where one large queue is all there is, its own due set would only take memory.
local function has_own_due_set(queue)
  queue_count = queue_count or call('HLEN', P .. 'queues')
  return queue_count > 1 or (tonumber(staging.get('queues', queue)) or 0) <= 1000
end

-- Counts the schedules that feed each queue, so that a queue with no worker is noticed before its first run.
function due_set.count_on_queue(state, change)
  if not state.next or policy(state).external then return end
  local queue = policy(state).queue or prefix
  local count = (tonumber(staging.get('queues', queue)) or 0) + change
  staging.set('queues', queue, string.format('%d', count))
  if change < 0 then require('schedules/due_queues').place(state.schedule, queue, nil) end
  -- The next sweep drops it from `queues`, unless runs are queued.
  if count <= 0 then staging.write('ZADD', P .. 'busy_queues', now, queue) end
end

function due_set.place(state)
  local due, queue = state.due or state.next, policy(state).queue or prefix
  local score = due or state.paused and SHARED.PAUSED or require('core/owners').is_following(state) and SHARED.FOLLOWING or SHARED.FINISHED
  staging.write('ZADD', P .. 'due', score, state.schedule)
  if not due then return end
  if due < now + SHARED.SOON then require('queue/timers').wake_for(due) end
  if needed[queue] == nil then needed[queue] = has_own_due_set(queue) end
  if needed[queue] and not policy(state).external then require('schedules/due_queues').place(state.schedule, queue, due) end
end

-- `slot` has `at`, `due` and any `nominal`, or is empty if none is left.
-- At its limit a schedule keeps its next slot as a spare: it is wanted if a counted run is missed after all.
function due_set.set_next(state, slot)
  local at, had_none = slot.at, not state.next
  state.spare = nil
  if at and policy(state).limit and require('core/owners').at_limit(state) then
    state.spare, at = { at = at, due = slot.due, nominal = slot.nominal }, nil
  end
  if not at then due_set.count_on_queue(state, -1) end
  state.next, state.due, state.nominal = at, at and slot.due ~= at and slot.due or nil, at and slot.nominal
  if had_none then due_set.count_on_queue(state, 1) end
  records.save_owner(state)
  due_set.place(state)
end

-- Starts the wait for a success afresh. With no `alert_after`, the next slot starts it.
function due_set.watch_afresh(state)
  local after = policy(state).alert_after
  if after and (state.next or require('core/owners').is_following(state)) then
    staging.write('ZADD', P .. 'watched', (state.fresh or state.created) + after, state.schedule)
  else
    staging.write('ZREM', P .. 'watched', state.schedule)
  end
end

return due_set
