-- The keys of enqueued runs. `keys` names the run that holds each. If the history drops that run first, its outline
-- stands there in its place.
local staging, records = require('core/staging'), require('core/records')
local keys = {}

-- A task's name cannot hold a tab.
local function field_of(task, key)
  return task .. '\t' .. key
end

local function read(field)
  local text = staging.get('keys', field)
  return text and (string.sub(text, 1, 1) == '{' and parse(text) or records.run(text))
end

-- Until when a run that has ended holds its key.
local function held_until(run)
  if not run.rev then return run.held_until end
  local span = policy(run).keep_for or SHARED.DAY
  return run.ended + (run.unresolved and math.max(span, SHARED.UNRESOLVED_FOR) or span)
end

function keys.holder(task, key)
  local run = read(field_of(task.task, key))
  if not run or SHARED.ACTIVE[run.state] then return run end
  return held_until(run) > now and (not run.drop_mark or run.drop_mark == task.drop_mark) and run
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
  if time <= now or not keys.is_held_by(run) then return keys.free(run) end
  staging.set('keys', field, encode({ id = run.id, task = run.task, slot = run.slot, state = run.state, key = run.key,
    held_until = time, drop_mark = run.unresolved and task.drop_mark }))
  call('ZADD', P .. 'expiring', time, 'key ' .. field)
end

function keys.forget_outline(field)
  local run = read(field)
  if run and not run.rev and run.held_until <= now then staging.set('keys', field, false) end
end

return keys
