-- Makes a run of a task, for a client or for a parent.
local staging, records = require('core/staging'), require('core/records')
local definitions, placement = require('schedules/definitions'), require('queue/placement')
local enqueueing = {}

-- `behind` says that it waits for the run that it replaces.
local function place(run, order, definition, trace, behind)
  run.policy, run.weight, run.slot = order.policy, #definition, order.at or now + (order.delay or 0)
  run.due, run.trace, run.lacking = run.slot < now and now or nil, trace, nil
  records.save_run(run)
  if run.expires then require('queue/timers').clear('deadline ' .. run.id) end
  run.expires = order.deadline and (run.due or run.slot) + order.deadline
  if run.expires then require('queue/timers').set('deadline ' .. run.id, run.expires + 1) end
  definitions.retire(run.rev, definition)
  staging.write('ZADD', P .. 'task:active:' .. run.task, run.slot, run.id)
  if behind then placement.enter(run, 'queued', 'key') else placement.send_when_due(run) end
end

-- A run that has had an attempt keeps its arguments, and has no further attempt. Answers whether it is still under way.
local function succeed(earlier, run, task)
  local cancelling, reason = require('runs/cancelling'), 'run ' .. run.id .. ' has replaced it'
  run.predecessor = earlier.rev and earlier.state ~= 'succeeded' and earlier.id or nil
  if cancelling.is_under_way(earlier) then
    earlier.successor = run.id
    records.save_run(earlier)
    if earlier.state == 'waiting' then cancelling.cancel(earlier, reason) end
    return SHARED.ACTIVE[earlier.state]
  elseif SHARED.ACTIVE[earlier.state] then
    local failed = earlier.failures or earlier.unresolved
    cancelling.end_waiting(earlier, task, failed and 'failed' or 'cancelled', failed and 'not retried, because ' .. reason or reason)
  end
end

-- Gives the order its task's own name, and what the task declares. Answers the task's state.
local function apply_declaration(order)
  local task = records.task(order.task)
  if task and not task.declared then return task end
  local entries = require('declarations/entries')
  local name = entries.own_name(order.task)
  local entry = entries.of(name) or NONE
  if entry.version or name ~= order.task then
    local policies = require('declarations/policies')
    order.policy, order.task = policies.fill(policies.given(order.policy, order.task), name, entry), name
  end
  task = records.owner(order)
  task.declared = entry.version and true or nil
  return task
end

-- What a child is not given, and its task does not declare, it has from its parent.
local function inherit(order, rules)
  for _, field in ipairs({ 'priority', 'fair_key' }) do
    if rules[field] and not policy(order)[field] and not string.find(policy(order).fixed or '', field, 1, true) then
      order.policy = order.policy or {}
      order.policy[field] = rules[field]
    end
  end
end

local stems = {}

-- `from` has any `trace`; `maker`, the run whose code enqueues it; and for a parent's child, its fields
-- as `child` and the parent's `policy`.
-- Answers the run, and true if it held the key, or the order's id, and was left as it is.
function enqueueing.add(order, definition, rev, from)
  local task, holder, lapsed = apply_declaration(order)
  local id = order.ending and require('core/run_ids').for_task(order.task, order.ending)
  if id and records.run(id) then return records.run(id), true end
  if from.policy then inherit(order, from.policy) end
  if order.key then holder, lapsed = require('runs/keys').holder(task, order.key, records.run(from.maker)) end
  if holder and from.maker then require('runs/keys').add_maker(holder, holder, from.maker) end
  if holder and not order.replace then return holder, true end
  if holder and SHARED.ACTIVE[holder.state] and not holder.tries then
    local behind = holder.wait == 'key'
    placement.withdraw(holder)
    place(holder, order, definition, from.trace, behind)
    return holder
  end

  records.save_owner(task)
  if not stems[order.task] then
    stems[order.task] = require('core/run_ids').for_task(order.task)
    call('ZADD', P .. 'tasks', 'NX', 0, order.task)
  end
  local run = {}
  for field, value in pairs(from.child or NONE) do run[field] = value end
  -- Ids sort in the order of their making, which decides among runs of one millisecond.
  run.id = id or string.format('%s%05x', stems[order.task], rev % 0x100000)
  run.task, run.rev, run.key = order.task, rev, order.key
  if run.key then require('runs/keys').take(run) end
  place(run, order, definition, from.trace, holder and succeed(holder, run, task))
  if run.key then require('runs/keys').add_maker(run, holder or lapsed, from.maker) end
  task.last, task.last_at = run.state, run.slot
  return run
end

-- For the request's orders. Answers an error for the script to return, if a queue is another prefix's.
function enqueueing.claim_queues()
  for _, order in ipairs(request.orders) do
    local task = records.task(order.task)
    if request.declarations or not task or task.declared then order = require('declarations/entries').with_queue(order, order.task) end
    local refusal = require('queue/claims')(order)
    if refusal then return refusal end
  end
end

-- Stores what the request says of its orders' tasks.
function enqueueing.note_tasks()
  if request.parameters then require('monitoring/parameters')(request.parameters) end
  if request.declarations then require('declarations/publishing')(request.declarations, { client = true }) end
end

return enqueueing
