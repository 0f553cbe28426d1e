-- Removes a schedule, or else clears the history of the runs enqueued for a task of that name. Those that are
-- still active go on.
-- Takes:   id, by; group and `sync` (its place in the group's turn), to remove it only if it belongs there;
--          `going_on`, 'schedule' or 'task', after an answer of `more`
-- Answers: whether it existed; `more`, to send as `going_on`; or `out_of_turn`; or `stale`, if it is given an outdated generation
local staging, records, audit = require('core/staging'), require('core/records'), require('monitoring/audit')
local removal, sync_turns, pruned = require('schedules/removal'), require('schedules/sync_turns'), require('schedules/pruned')

local function clear_task(task)
  if not task then return {} end
  local idle = not require('runs/activity').is_busy(task)
  local reply = { existed = idle or task.totals ~= nil }
  if reply.existed then audit.add('removed', task) end
  reply.more = (select(2, require('runs/failures').dismiss_some(task)) or require('history/clearing').clear(task, idle)) and 'task'
  if reply.more then return reply end
  require('monitoring/incidents').close_all(task)
  task.totals, task.gone = nil, nil
  if idle then
    require('runs/results').set_last(task, nil)
    staging.after_commit('ZREM', P .. 'tasks', task.task)
    require('core/owners').delete(task)
  end
  return reply
end

return require('core/transaction')(function()
  staging.go_on_when_full()
  local id, group = request.id, request.group
  if request.going_on == 'task' then return clear_task(records.task(require('declarations/entries').own_name(id))) end
  local state = records.state(id)
  local exists = call('HEXISTS', P .. 'definitions', id) == 1 or call('ZSCORE', P .. 'due', id) ~= false
  if request.going_on then
    -- If it exists, it has been made again.
    return { more = state and not exists and removal.remove(id, true) and 'schedule' }
  end
  if group then
    if request.generation and sync_turns.is_outdated() then return { stale = true } end
    if not sync_turns.keep(group, request.sync) then return { out_of_turn = true } end
    if call('SISMEMBER', P .. 'group:' .. group, id) == 0 then return {} end
    staging.after_commit('SREM', P .. 'group:' .. group, id)
    if state and state.group ~= group then return {} end
    if records.schedule(id) then pruned.remember(state) end
  elseif pruned.find(id) then
    pruned.forget(id)
  end
  if exists then
    audit.add('removed', { schedule = id })
    require('schedules/change_log').hurry()
  end
  if exists or state then return { existed = exists, more = removal.remove(id, true) and 'schedule' } end
  require('schedules/removals').note(id, now) -- Redis may have lost it, and a ticker be about to put it back
  return group and {} or clear_task(records.task(require('declarations/entries').own_name(id)))
end)
