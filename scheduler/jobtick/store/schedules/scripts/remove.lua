-- Removes a schedule, or else clears the history of the runs enqueued for a task of that name. Those that are
-- still active go on.
-- Takes:   id, by; group and `sync` (its place in the group's turn), to remove it only if it belongs there;
--          `going_on`, 'schedule' or 'task', after an answer of `more`
-- Answers: whether it existed; `more`, to send as `going_on`; or `out_of_turn`; or `stale`, if it is given an outdated generation
--@include transaction
--@include staging
--@include records
--@include audit
--@include enqueued
--@include history
--@include incidents
--@include removal
--@include results
--@include sync_turns
--@include turns

local function clear_task(id)
  local state = load_state(id)
  if not state then return {} end
  local idle = not is_busy(id)
  local reply = { existed = idle or state.totals ~= nil }
  if reply.existed then audit('removed', id) end
  reply.more = (select(2, dismiss_failures(id, state)) or clear_history(id, state, idle)) and 'task'
  if reply.more then return reply end
  close_all_incidents(id, state)
  state.totals = nil
  if idle then
    stage('results', last_result_field(id), false)
    after_commit('ZREM', P .. 'tasks', id)
    delete_state(id)
  end
  return reply
end

return transact(function()
  go_on_when_full()
  local id, group = request.id, request.group
  if request.going_on == 'task' then return clear_task(enqueued(id)) end
  local state = load_state(id)
  local exists = call('HEXISTS', P .. 'definitions', id) == 1 or call('ZSCORE', P .. 'due', id) ~= false
  if request.going_on then
    -- If it exists, it has been made again.
    return { more = state and not exists and remove_schedule(id, true) and 'schedule' }
  end
  if group then
    if is_outdated() then return { stale = true } end
    if not keep_sync_turn(group, request.sync) then return { out_of_turn = true } end
    if call('SISMEMBER', P .. 'group:' .. group, id) == 0 then return {} end
    after_commit('SREM', P .. 'group:' .. group, id)
    if state and state.group ~= group then return {} end
  end
  if exists then audit('removed', id) end
  if exists or state then return { existed = exists, more = remove_schedule(id, true) and 'schedule' } end
  return group and {} or clear_task(enqueued(id))
end)
