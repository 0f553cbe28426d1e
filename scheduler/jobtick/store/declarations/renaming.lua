-- Moves all that was enqueued under an alias to the task's own name: runs, history, failures and keys. Until that is
-- done the task's state names the alias in `merging`, so that a key or a cancellation finds the runs under both.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local entries, history, failures = require('declarations/entries'), require('history/history'), require('runs/failures')
local renaming = {}

local function without(names, name)
  local rest = {}
  for _, each in ipairs(names or NONE) do rest[#rest + 1] = each ~= name and each or nil end
  return rest
end

local function stored_task(name)
  local task = records.owner({ task = name })
  task.declared = (entries.of(name) or NONE).version and true or nil
  records.save_owner(task)
  call('ZADD', P .. 'tasks', 'NX', 0, name)
  return task
end

function renaming.begin(old, name)
  local task = stored_task(name)
  task.merging = without(task.merging, old.task)
  table.insert(task.merging, old.task)
end

-- The states of the aliases that still have runs of this task.
function renaming.unmerged(task)
  local found = {}
  for _, alias in ipairs(task.merging or NONE) do
    found[#found + 1] = entries.own_name(alias) == task.task and records.task(alias) or nil
  end
  return found
end

-- The caller brings a waiting run's policy up to date.
function renaming.move_run(run, name)
  local old, task = records.owner(run), stored_task(name)
  local unresolved, kept_until, size = run.unresolved, run.kept_until, run.size
  records.save_owner(old)
  records.save_run(run)
  if unresolved then failures.remove(run, old) end
  local placement = require('queue/placement')
  local in_line, position = require('queue/lines').line_of(run), placement.position_of(run)
  if in_line then placement.leave(run) end
  if in_line or SHARED.ACTIVE[run.state] then
    staging.on_failure('ZREM', records.key(task, 'active'), run.id)
    call('ZREM', records.key(old, 'active'), run.id)
    call('ZADD', records.key(task, 'active'), run.slot, run.id)
  else
    require('history/deletion').take_out(run, old)
  end
  if run.key then require('runs/keys').move(old, task, run.key, run.id) end
  require('declarations/policies').before_renaming(run)
  run.task, run.kept_until, run.size = name, kept_until, size
  if in_line then placement.enter(run, 'queued', nil, position) end
  if size then owners.add(task, 'bytes', size) end
  if unresolved then failures.add(run, task, run.ended or now) end
  if unresolved and run.ended then require('history/unresolved').weigh(run, task) end
  if not SHARED.ACTIVE[run.state] then require('upkeep/repair').index_ended(run) end
  if unresolved then
    failures.review(task)
    failures.review(old)
  end
end

-- Answers whether there were any.
local function move_some_runs(old, name)
  local keys = { records.key(old, 'active') }
  for _, ending in ipairs(SHARED.ENDINGS) do keys[#keys + 1] = history.key(old, 'history', ending) end
  for _, key in ipairs(keys) do
    local ids = call('ZRANGE', key, 0, SHARED.BATCH / 2 - 1)
    for _, id in ipairs(ids) do
      local run = records.run(id)
      call('ZREM', key, id)
      if run and run.task == old.task then
        renaming.move_run(run, name)
        if run.state == 'queued' or run.state == 'retrying' then require('declarations/updating').waiting_run(run) end
      end
    end
    if ids[1] then return true end
  end
end

local function move_state(old, task)
  local results = require('runs/results')
  for ending, count in pairs(old.totals or NONE) do
    task.totals = task.totals or {}
    task.totals[ending] = (task.totals[ending] or 0) + count
  end
  for ending, time in pairs(old.gone or NONE) do history.note_gone(task, ending, time) end
  if (old.success or 0) > (task.success or 0) then
    task.success = old.success
    results.set_last(task, old.has_result and results.last(old))
  end
  if (old.last_at or 0) > (task.last_at or 0) then task.last, task.last_at = old.last, old.last_at end
  if old.silence and old.silence.ends > (task.silence or { ends = now }).ends then task.silence = old.silence end
  owners.add(task, 'dropped', old.dropped or 0)
  task.drop_mark, task.merging = task.drop_mark or old.drop_mark, without(task.merging, old.task)
  if not task.merging[1] then task.merging = nil end
  failures.review(task)
  require('monitoring/incidents').close_all(old)
  results.set_last(old, nil)
  staging.after_commit('ZREM', P .. 'tasks', old.task)
  owners.delete(old)
end

-- Answers the cursor to go on from, or false at the end.
function renaming.step(old, cursor)
  local name = entries.own_name(old.task)
  if move_some_runs(old, name) then return '' end
  local task = stored_task(name)
  cursor = require('runs/keys').move_some(old, task, string.match(cursor, '^%d+$') or '0')
  if cursor ~= '0' then return cursor end
  move_state(old, task)
  return false
end

return renaming
