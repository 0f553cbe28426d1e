-- Removes a schedule. Its state stays as a marker while an attempt still runs, so that a schedule made again
-- under the same id cannot overlap that attempt. Until all else is cleared the id stays in `forget`, where a
-- ticker finds it if the client goes away.
--@include staging
--@include records
--@include definitions
--@include due_set
--@include endings
--@include followers
--@include history
--@include incidents
--@include pauses
--@include results
--@include tags
--@include turns

-- Answers true if there is more to clear.
local function remove_schedule(id, keep_a_trace)
  local state = load_state(id) or { rev = 0, created = now }
  if not state.removed then
    count_on_queue(id, state, -1)
    retire_current(id, state)
    close_all_incidents(id, state)
    if state.group then call('SREM', P .. 'group:' .. state.group, id) end
    set_tags(id, state, nil)
    if state.follow then set_follow(id, state, nil) end
    set_pause(id, state, NO_POLICY)
    stage('definitions', id, false)
    stage('broken', id, false)
    call('ZREM', P .. 'due', id)
    call('ZREM', P .. 'watched', id)
    if state.has_result then stage('results', last_result_field(id), false) end
    state = { rev = 0, created = now, removed = true, shelves = state.shelves }
    save_state(id, state)
    if read_field('followers', id) then note_followed(id) end
  end
  if clear_history(id, state, keep_a_trace) or cancel_runs(id, state, 'the schedule was removed', 'final') then
    call('ZADD', P .. 'forget', now, id)
    return true
  end
  call('ZREM', P .. 'forget', id)
  review_schedule(id, state)
  return false
end
