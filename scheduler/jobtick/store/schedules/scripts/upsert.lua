-- Creates the schedules that are absent and compares the rest.
-- Takes:   schedules (id, definition, policy, tags, follow, paused, next, due, nominal); by; group, with any
--          generation and `adopt`; `created`, the client's estimate of
--          the time, from which it worked out the first slots; `slack`, how far behind that may be; any `parameters`
-- Answers: for each, 'created', 'unchanged', 'differs' (the client plans the change; see apply.lua) or
--          'clock' (the estimate is off; plan again from `now`). Or `stale`
--@include transaction
--@include gathering
--@include staging
--@include records
--@include audit
--@include definitions
--@include due_set
--@include followers
--@include parameters
--@include sync_turns
--@include tags
-- What the creation of one plain schedule calls:
--@eager answer write stage read_field fetch at_commit wake_for write_staged transact locate commit finish write_stats
--@eager parse parse_state load_state save_state stage_records policy queue_of at_limit is_task new_revision
--@eager audit write_audit write_part count_on_queue needs_due_set place_in_due_set set_next create

local function create(new, rev, had_definition)
  local id, earlier = new.id, load_state(new.id)
  if earlier then count_on_queue(id, earlier, -1) end
  if earlier or had_definition then stage('broken', id, false) end
  local state = { rev = rev, created = request.created, policy = new.policy, paused = new.paused,
    group = request.group, open = earlier and earlier.open, shelves = earlier and earlier.shelves }
  stage('definitions', id, new.definition)
  if request.group then after_commit('SADD', P .. 'group:' .. request.group, id) end
  if new.tags then set_tags(id, state, new.tags) end
  audit('created', id)
  if new.follow then set_follow(id, state, new.follow) end
  set_next(id, state, new.next, new.due, new.nominal)
  if read_field('followers', id) then note_followed(id) end
  if policy(state).alert_after then watch_afresh(id, state) end
end

local function adopt(id, state)
  if state.group then after_commit('SREM', P .. 'group:' .. state.group, id) end
  after_commit('SADD', P .. 'group:' .. request.group, id)
  audit('changed', id, encode({ group = { state.group or cjson.null, request.group } }))
  state.group = request.group
  save_state(id, state)
end

return transact(function()
  if request.generation and is_outdated() then return { stale = true } end
  if request.parameters then record_parameters() end
  local timely = request.created <= now and now - request.created <= request.slack
  local results, ids, created, first_revision = {}, {}, { status = 'created' }, nil

  for index, new in ipairs(request.schedules) do ids[index] = new.id end
  local definitions = call('HMGET', P .. 'definitions', unpack(ids))
  fetch('states', ids)
  if ids[2] then gather_writes() end

  for index, new in ipairs(request.schedules) do
    local definition = definitions[index]
    local state = definition and load_schedule(new.id)
    if request.adopt and state and state.group ~= request.group then adopt(new.id, state) end
    if state and definition == new.definition then
      results[index] = { status = 'unchanged', next = state.next }
    elseif state then
      results[index] = { status = 'differs', definition = definition, state = state }
    elseif not timely then
      results[index] = { status = 'clock' }
    else
      if not first_revision then fetch('followers', ids) end
      first_revision = first_revision or new_revision(#ids)
      create(new, first_revision + index - 1, definition)
      results[index] = created
    end
  end
  return { results = results }
end)
