-- Creates the schedules that are absent and compares the rest. Safe to send twice.
-- Takes:   schedules (id, definition, policy, paused, next, due); group; `created`, the client's estimate of
--          the time, from which it worked out the first slots; `slack`, how far behind that may be
-- Answers: for each, 'created', 'unchanged', 'differs' (the client plans the change; see change.lua) or
--          'clock' (the estimate is off; plan again from `now`)
--@include definitions
--@include due_set

local timely = request.created <= now and now - request.created <= request.slack
local CREATED = { status = 'created' }
local results, ids, added, first_revision = {}, {}, {}, nil

for index, new in ipairs(request.schedules) do ids[index] = new.id end
local definitions = call('HMGET', P .. 'definitions', unpack(ids))
load_states(ids)

for index, new in ipairs(request.schedules) do
  local id, definition = new.id, definitions[index]
  local state = definition and load_schedule(id)
  if state and definition == new.definition then
    results[index] = { status = 'unchanged', next = state.next, group = state.group }
  elseif state then
    results[index] = { status = 'differs', definition = definition, state = state }
  elseif not timely then
    results[index] = { status = 'clock' }
  else
    local earlier = load_state(id)
    if earlier then count_on_queue(earlier, -1) end
    if earlier or definition then call('HDEL', P .. 'broken', id) end
    first_revision = first_revision or new_revision(#ids)
    state = { rev = first_revision + index - 1, created = request.created, policy = new.policy, paused = new.paused,
      group = request.group, open = earlier and earlier.open }
    added[#added + 1], added[#added + 2] = id, new.definition
    if request.group then call('SADD', P .. 'group:' .. request.group, id) end
    set_next(id, state, new.next, new.due)
    if policy(state).alert_after then rewatch(id, state) end
    results[index] = CREATED
  end
end

if first_revision then call('HSET', P .. 'definitions', unpack(added)) end
return answer({ results = results })
