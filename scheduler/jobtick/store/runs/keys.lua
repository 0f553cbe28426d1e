-- The keys of enqueued runs. `keys` names the run that holds each. If the history drops that run first, its outline
-- stands there in its place.
local staging, records = require('core/staging'), require('core/records')
local keys = {}

-- How many of the runs that have enqueued a key are remembered, and how often an outline is looked at for their sake.
local MOST_MAKERS, RECHECK = 10, 3600000
-- For how long the outline of a failure holds its key, if the history has had to drop the run.
local DROPPED_FAILURE_FOR = 30 * SHARED.DAY

-- A task's name cannot hold a tab.
local function field_of(task, key)
  return task .. '\t' .. key
end

local function read(field)
  local text = staging.get('keys', field)
  return text and (string.sub(text, 1, 1) == '{' and parse(text) or records.run(text))
end

function keys.find(task, key)
  return read(field_of(task, key)) or nil
end

-- Until when a run that has ended holds its key. For an unresolved failure on record, that time never comes.
local function held_until(run)
  if not run.rev then return run.held_until end
  if run.unresolved then return now + DROPPED_FAILURE_FOR end
  return run.ended + (policy(run).keep_for or SHARED.DAY)
end

local function may_be_retried(run)
  return run and run.rev and run.state ~= 'succeeded'
end

-- A run that is retried must find the keys that it has enqueued. An old failure does not hold back its schedule's
-- later runs, one of which may be the `asker`.
local function is_held_for_a_maker(run, asker)
  for _, id in ipairs(run.makers or NONE) do
    local maker = records.run(id)
    local later = maker and asker and asker ~= maker and asker.schedule and asker.schedule == maker.schedule
    if may_be_retried(maker) and not later then return true end
  end
end

local function holds(run, task, asker)
  if SHARED.ACTIVE[run.state] then return true end
  return (held_until(run) > now or is_held_for_a_maker(run, asker)) and (not run.drop_mark or run.drop_mark == task.drop_mark)
end

-- Brings the key's holder over from an alias whose runs have yet to be moved.
local function fetch_from_aliases(task, key, asker)
  local renaming = require('declarations/renaming')
  for _, old in ipairs(renaming.unmerged(task)) do
    local run = read(field_of(old.task, key))
    if run and holds(run, old, asker) then
      if run.rev then renaming.move_run(run, task.task) else keys.move(old, task, key, run.id) end
      if run.state == 'queued' or run.state == 'retrying' then require('declarations/updating').waiting_run(run) end
      return
    end
  end
end

-- Answers the run that holds the key. Otherwise the second answer is any that held it last.
function keys.holder(task, key, asker)
  if task.merging then fetch_from_aliases(task, key, asker) end
  local run = read(field_of(task.task, key))
  if run and holds(run, task, asker) then return run end
  return nil, run
end

-- Gives a run, or an outline, the makers of the `earlier` holder of its key that can still be retried, and any new one.
function keys.add_maker(run, earlier, maker)
  local makers = {}
  for _, id in ipairs((earlier or NONE).makers or NONE) do
    if id ~= maker and may_be_retried(records.run(id)) then makers[#makers + 1] = id end
  end
  makers[#makers + 1] = maker
  if makers[MOST_MAKERS + 1] then table.remove(makers, 1) end
  run.makers = makers[1] and makers
  if run.rev then records.save_run(run) else staging.set('keys', field_of(run.task, run.key), encode(run)) end
end

-- Gives a key that the run `id` has under an alias to the task, unless another run holds it there.
function keys.move(old, task, key, id)
  local from, to = field_of(old.task, key), field_of(task.task, key)
  local run, other = read(from), read(to)
  if run and run.id ~= id then return end
  staging.set('keys', from, false)
  if not run or (other and holds(other, task)) then return end
  if run.rev then return staging.set('keys', to, run.id) end
  if run.drop_mark and run.drop_mark == old.drop_mark then
    task.drop_mark = task.drop_mark or old.drop_mark
    run.drop_mark = task.drop_mark
    records.save_owner(task)
  end
  run.task = task.task
  staging.set('keys', to, encode(run))
  call('ZADD', P .. 'expiring', run.held_until, 'key ' .. to)
end

-- One step of a scan for the keys that are left under an alias. Answers the cursor to go on from.
function keys.move_some(old, task, cursor)
  local found, start = call('HSCAN', P .. 'keys', cursor, 'COUNT', 2 * SHARED.BATCH), field_of(old.task, '')
  for index = 1, #found[2], 2 do
    local field = found[2][index]
    if string.sub(field, 1, #start) == start then keys.move(old, task, string.sub(field, #start + 1), (read(field) or NONE).id) end
  end
  return found[1]
end

function keys.take(run)
  staging.set('keys', field_of(run.task, run.key), run.id)
end

function keys.is_held_by(run)
  return run.key and staging.get('keys', field_of(run.task, run.key)) == run.id
end

function keys.clear(task, key)
  staging.set('keys', field_of(task, key), false)
end

function keys.free(run)
  if keys.is_held_by(run) then keys.clear(run.task, run.key) end
end

-- For a run that is being deleted.
function keys.leave_outline(run, task)
  local field, time = field_of(run.task, run.key), held_until(run)
  if not (keys.is_held_by(run) and (time > now or is_held_for_a_maker(run))) then return keys.free(run) end
  staging.set('keys', field, encode({ id = run.id, task = run.task, slot = run.slot, state = run.state, key = run.key,
    held_until = time, result = run.result, makers = run.makers, drop_mark = run.unresolved and task.drop_mark }))
  call('ZADD', P .. 'expiring', time, 'key ' .. field)
end

function keys.forget_outline(field)
  local run = read(field)
  if not run or run.rev or run.held_until > now then return end
  if is_held_for_a_maker(run) then call('ZADD', P .. 'expiring', now + RECHECK, 'key ' .. field) else staging.set('keys', field, false) end
end

return keys
