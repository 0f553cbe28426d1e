-- Makes runs of tasks, with no schedule.
-- Takes:   orders (task, policy; `delay` or `at`; key, replace), each with its definition as a raw text; any `trace`,
--          `parameters` and `declarations`; `maker`, the run whose code is enqueueing them
-- Answers: for each, its run, or only the id of one that has no key and is in its RQ queue as of now;
--          `earlier` has the places, from 1, of those that held the key and were left as they are
local staging, records = require('core/staging'), require('core/records')
local definitions, placement = require('schedules/definitions'), require('queue/placement')

-- `behind` says that it waits for the attempt of the run that it replaces.
local function place(run, order, definition, behind)
  run.policy, run.weight, run.slot = order.policy, #definition, order.at or now + (order.delay or 0)
  run.due, run.trace, run.lacking = run.slot < now and now or nil, request.trace, nil
  records.save_run(run)
  definitions.retire(run.rev, definition)
  staging.write('ZADD', P .. 'task:active:' .. run.task, run.slot, run.id)
  if behind then placement.enter(run, 'queued', 'key') else placement.send_when_due(run) end
end

-- A run that has had an attempt keeps its arguments, and has no further attempt. Answers whether it is still running.
local function succeed(earlier, run, task)
  run.predecessor = earlier.rev and earlier.state ~= 'succeeded' and earlier.id or nil
  if earlier.state == 'running' then
    earlier.successor = run.id
    records.save_run(earlier)
    return true
  elseif SHARED.ACTIVE[earlier.state] then
    local reason, failed = 'run ' .. run.id .. ' has replaced it', earlier.failures or earlier.unresolved
    require('runs/cancelling').end_waiting(earlier, task, failed and 'failed' or 'cancelled',
      failed and 'not retried, because ' .. reason or reason)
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

local stems = {}

local function enqueue(order, definition, rev)
  local task, holder, lapsed = apply_declaration(order)
  if order.key then holder, lapsed = require('runs/keys').holder(task, order.key, records.run(request.maker)) end
  if holder and request.maker then require('runs/keys').add_maker(holder, holder, request.maker) end
  if holder and not order.replace then return holder, true end
  if holder and SHARED.ACTIVE[holder.state] and not holder.tries then
    local behind = holder.wait == 'key'
    placement.withdraw(holder)
    place(holder, order, definition, behind)
    return holder
  end

  records.save_owner(task)
  if not stems[order.task] then
    stems[order.task] = require('core/run_ids').make(order.task, now .. '-', 22)
    call('ZADD', P .. 'tasks', 'NX', 0, order.task)
  end
  -- Ids sort in the order of their making, which decides among runs of one millisecond.
  local run = { id = string.format('%s%09x', stems[order.task], rev), task = order.task, rev = rev, key = order.key }
  if run.key then require('runs/keys').take(run) end
  place(run, order, definition, holder and succeed(holder, run, task))
  if run.key then require('runs/keys').add_maker(run, holder or lapsed, request.maker) end
  task.last, task.last_at = run.state, run.slot
  return run
end

for _, order in ipairs(request.orders) do
  local task = records.task(order.task)
  if request.declarations or not task or task.declared then order = require('declarations/entries').with_queue(order, order.task) end
  local refusal = require('queue/names').claim_for(order)
  if refusal then return refusal end
end

return require('core/transaction')(function()
  local made, earlier, first = {}, {}, definitions.new_revision(#request.orders)
  if request.parameters then require('monitoring/parameters')(request.parameters) end
  if request.declarations then require('declarations/publishing')(request.declarations, { client = true }) end
  for index, order in ipairs(request.orders) do
    local name = order.task
    local run, is_earlier = enqueue(order, raw_text(index), first + index - 1)
    if is_earlier then earlier[#earlier + 1] = index end
    made[index] = (run.key or run.wait or run.slot ~= now or run.task ~= name) and run or run.id
  end
  return { runs = made, earlier = earlier }
end)
