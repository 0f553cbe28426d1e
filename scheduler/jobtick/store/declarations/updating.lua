-- Gives schedules and waiting runs what their tasks declare now. `redeclaring` has what is yet to be gone through after
-- a change, each with how far that has got: 'schedules' for them all, and the label of an owner for its runs.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local entries, policies = require('declarations/entries'), require('declarations/policies')
local updating = {}

local function differ(old, new, ...)
  for _, field in ipairs({ ... }) do
    if old[field] ~= new[field] then return true end
  end
end

local function policy_now(run)
  local name = run.task or entries.task_in(run.schedule, require('schedules/definitions').of(run, records.owner(run)))
  if name then return policies.fill(run.policy, name, entries.of(name)) end
  return run.policy
end

-- For a run that has no place, and is about to get one.
function updating.refresh(run, owner)
  if owner.declared or policy(run).filled or policy(run).declared ~= policy(owner).declared then run.policy = policy_now(run) end
end

-- It keeps its time and its position.
function updating.waiting_run(run)
  local placement, old, new = require('queue/placement'), policy(run), policy_now(run)
  if not differ(old, new or NONE, 'declared', 'rate_key') then return end
  records.save_run(run)
  if not differ(old, new or NONE, 'queue', 'priority', 'fair_key', 'lock', 'rate_key') then
    local line = require('queue/lines').line_of(run)
    run.policy = new
    return line and line.limit and require('queue/limits').recheck(line.limit)
  end
  local state, wait, retry_at, position = run.state, run.wait, run.retry_at, placement.position_of(run)
  placement.withdraw(run)
  run.policy, run.retry_at = new, retry_at
  placement.enter(run, state, wait, position)
end

function updating.schedule(state, name)
  local entry, due_set = entries.of(name), require('schedules/due_set')
  if policy(state).declared == (entry or NONE).version then return end
  due_set.count_on_queue(state, -1)
  state.policy = policies.fill(state.policy, name, entry)
  due_set.count_on_queue(state, 1)
  records.save_owner(state)
  due_set.place(state)
  require('schedules/change_log').note(state.schedule)
  if require('runs/activity').is_busy(state) then staging.set('redeclaring', owners.label(state), '') end
end

local function some_schedules(cursor)
  local found = call('HSCAN', P .. 'definitions', cursor, 'COUNT', SHARED.BATCH)
  for index = 1, #found[2], 2 do
    local id = found[2][index]
    local name = entries.task_in(id, found[2][index + 1])
    local state = name and entries.of(name) and records.schedule(id)
    if state then updating.schedule(state, name) end
  end
  return found[1] ~= '0' and found[1]
end

-- Those that wait their turn are left until it comes.
local function some_runs(owner, cursor)
  local key, slot, id = records.key(owner, 'active'), string.match(cursor, '^(%S+) (.*)$')
  local first = slot and call('ZCARD', key) - require('history/listing').count_from(key, tonumber(slot), id) or 0
  local found = call('ZRANGE', key, first, first + SHARED.BATCH, 'WITHSCORES')
  for index = 1, math.min(#found, 2 * SHARED.BATCH), 2 do
    local run = records.run(found[index])
    if run and (run.state == 'queued' or run.state == 'retrying') then updating.waiting_run(run) end
  end
  return #found > 2 * SHARED.BATCH and found[#found] .. ' ' .. found[#found - 1]
end

local function advance(item, cursor)
  if item == 'schedules' then return some_schedules(cursor) end
  local owner = owners.find(owners.labelled(item))
  if not owner then return false end
  local renaming = owner.task and entries.own_name(owner.task) ~= owner.task
  if not renaming then return some_runs(owner, cursor) end
  -- A client can be deployed before the workers, which would then lack the task of every waiting run.
  if entries.of(owner.task).client and require('runs/activity').is_busy(owner) then return false end
  return require('declarations/renaming').step(owner, cursor)
end

-- Answers whether there may be more to do.
function updating.step()
  local item, cursor = next(staging.changes.redeclaring or NONE)
  if not item then item, cursor = unpack(call('HSCAN', P .. 'redeclaring', 0, 'COUNT', 100)[2], 1, 2) end
  if not item then return call('EXISTS', P .. 'redeclaring') == 1 end
  staging.set('redeclaring', item, advance(item, cursor))
  return true
end

return updating
