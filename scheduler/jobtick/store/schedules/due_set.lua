-- A schedule's place in the due set, and in the set of those watched for being overdue.
--@include gathering
--@include staging
--@include records
--@include queues

-- Counts the schedules that feed each queue, so that a queue with no worker is noticed before its first run.
local function count_on_queue(id, state, change)
  local queue = state.next and not policy(state).external and queue_of(state)
  if not queue then return end
  local count = (tonumber(read_field('queues', queue)) or 0) + change
  stage('queues', queue, count)
  if change < 0 then place_on_queue(id, queue, nil) end
  if count <= 0 then review_queue(queue) end
end

local function place_in_due_set(id, state)
  local due = state.due or state.next
  write('ZADD', P .. 'due', due or state.paused and PAUSED or is_following(state) and SHARED.FOLLOWING or FINISHED, id)
  if not due then return end
  wake_for(due)
  local queue = queue_of(state)
  if not policy(state).external and needs_due_set(queue) then place_on_queue(id, queue, due) end
end

-- At its limit a schedule keeps its next slot as a spare: it is wanted if a counted run is missed after all.
local function set_next(id, state, at, due, nominal)
  state.spare = nil
  if at and at_limit(state) then state.spare, at = { at = at, due = due, nominal = nominal }, nil end
  if not at then count_on_queue(id, state, -1) end
  local had_none = not state.next
  state.next, state.due, state.nominal = at, at and due ~= at and due or nil, at and nominal
  if had_none then count_on_queue(id, state, 1) end
  save_state(id, state)
  place_in_due_set(id, state)
end

-- Starts the wait for a success afresh. With no `alert_after`, the next slot starts it.
local function watch_afresh(id, state)
  local after = policy(state).alert_after
  if after and (state.next or is_following(state)) then
    write('ZADD', P .. 'watched', (state.fresh or state.created) + after, id)
  else
    write('ZREM', P .. 'watched', id)
  end
end
