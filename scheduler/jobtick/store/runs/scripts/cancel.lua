-- Cancels one run, or all the active runs under a name: the schedule's, and then the enqueued task's.
-- A run that waits ends here. One that is running ends when its worker has stopped the attempt, and a parent
-- when its children have ended.
-- Takes:   by; id, of a run, or else a name; key, to cancel only the task's run that holds it, and to free it;
--          `only`, 'schedule' or 'task'. Or the `ids` of runs
-- Answers: `found`; the ids of the runs concerned; whether there are more, or for `ids` how many are `done`
local records, audit = require('core/records'), require('monitoring/audit')
local cancelling, activity = require('runs/cancelling'), require('runs/activity')

local REASON = 'cancelled on request'
local reply = { ids = {} }

local function cancel_run(run)
  if not (run and SHARED.ACTIVE[run.state]) then return end
  table.insert(reply.ids, run.id)
  audit.add('cancelled', run, nil, not request.ids and run.id or nil)
  run.frees_key = run.frees_key or (request.key and true)
  reply.more = cancelling.cancel(run, REASON) or reply.more
  if not SHARED.ACTIVE[run.state] then activity.review(records.owner(run)) end
end

local function cancel_runs(ids)
  reply.done = 0
  for _, id in ipairs(ids) do
    cancel_run(records.run(id))
    if reply.more then break end
    reply.done = reply.done + 1
    if require('core/staging').is_spent() then break end
  end
  return reply
end

local function cancel_by_key(task)
  local keys = require('runs/keys')
  local holder = task and keys.holder(task, request.key)
  if holder and SHARED.ACTIVE[holder.state] then
    if holder.wait == 'key' then cancel_run(records.run(holder.predecessor)) end
    cancel_run(holder)
  elseif holder then
    keys.clear(task.task, request.key)
  end
end

local function cancel_all(owner)
  if not owner or reply.more then return end
  local more, ids = cancelling.cancel_all(owner, REASON, 'stop')
  if not more then activity.review(owner) end
  reply.found, reply.more = true, more
  if ids[1] then audit.add('cancelled', owner, nil, not ids[2] and ids[1] or nil) end
  for _, id in ipairs(ids) do table.insert(reply.ids, id) end
end

return require('core/transaction')(function()
  require('core/staging').go_on_when_full()
  if request.ids then return cancel_runs(request.ids) end
  local run = not (request.key or request.only) and require('history/history').find(request.id)
  if request.key then
    reply.found = true
    cancel_by_key(records.task(require('declarations/entries').own_name(request.id)))
  elseif run then
    reply.found = true
    cancel_run(run)
  else
    if request.only ~= 'task' then cancel_all(records.state(request.id)) end
    local task = request.only ~= 'schedule' and records.task(require('declarations/entries').own_name(request.id))
    cancel_all(task)
    for _, old in ipairs(task and task.merging and require('declarations/renaming').unmerged(task) or NONE) do cancel_all(old) end
  end
  return reply
end)
