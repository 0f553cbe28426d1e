-- Reads and changes the records of runs and of their owners. A script sees one copy of each.
-- An owner is a schedule, or a task that has been enqueued. A run, an incident and an owner's own state each name
-- the owner in exactly one of the fields `schedule` and `task`.
local staging = require('core/staging')

local runs, schedules, tasks, changed_runs, changed_owners = {}, {}, {}, {}, {}
local records = { loaded = { run = runs, schedule = schedules, task = tasks, line = {} }, deleted = {} }

-- A record that would make a script fail halfway counts as absent.
local function load_owner(loaded, hash, kind, name)
  local owner = parse(staging.get(hash, name))
  if owner and owner.rev and owner.created and has_state_types(owner) then owner[kind] = name else owner = false end
  loaded[name] = owner
end

-- The state of a schedule, also of one that has been removed and has an attempt still running.
function records.state(id)
  if schedules[id] == nil then load_owner(schedules, 'states', 'schedule', id) end
  return schedules[id] or nil
end

function records.schedule(id)
  local state = records.state(id)
  if state and not state.removed then return state end
end

function records.task(name)
  if tasks[name] == nil then load_owner(tasks, 'task:states', 'task', name) end
  return tasks[name] or nil
end

-- A run can outlive its owner's state, if that was damaged. A task then starts afresh, and a schedule counts as removed.
function records.owner(of)
  if of.task then return records.task(of.task) or { task = of.task, rev = 0, created = now } end
  return records.state(of.schedule) or { schedule = of.schedule, rev = 0, created = now, removed = true }
end

function records.save_owner(owner)
  if owner.task then tasks[owner.task] = owner else schedules[owner.schedule] = owner end
  changed_owners[owner] = true
end

-- The name of something that each owner has one of: 'KIND:ID' for a schedule, and 'task:KIND:NAME' for a task.
function records.name(of, kind)
  if of.task then return 'task:' .. kind .. ':' .. of.task end
  return kind .. ':' .. of.schedule
end

function records.key(of, kind)
  if of.task then return P .. 'task:' .. kind .. ':' .. of.task end
  return P .. kind .. ':' .. of.schedule
end

function records.parse_run(id, text)
  local run = parse(text)
  local sound = run and run.id == id and type(run.schedule or run.task) == 'string' and type(run.slot) == 'number'
    and type(run.state) == 'string' and (run.state ~= 'running' or type(run.tries) == 'table')
    and (run.state ~= 'waiting' or (type(run.steps) == 'table' and type(run.steps[run.step or 0]) == 'table'))
  return sound and run or nil
end

-- A run that has a record, as every active one does. history.find knows the others too.
function records.run(id)
  if not id then return nil end
  if runs[id] == nil then
    runs[id] = false -- it is among the suspects even if reading it fails
    runs[id] = records.parse_run(id, staging.get('runs', id)) or false
  end
  return runs[id] or nil
end

-- A new run is saved before it enters any index, so that a script which fails has it among its suspects.
function records.save_run(run)
  runs[run.id], changed_runs[run.id] = run, run
end

function records.delete_run(run)
  runs[run.id], changed_runs[run.id], records.deleted[run.id] = false, false, run
end

function records.stage()
  for owner in pairs(changed_owners) do
    local schedule, task = owner.schedule, owner.task
    if owner == (task and tasks[task] or schedules[schedule]) then
      owner.schedule, owner.task = nil, nil -- the field's name says that
      staging.set(task and 'task:states' or 'states', schedule or task, not owner.deleted and encode(owner))
      owner.schedule, owner.task = schedule, task
    end
  end
  for id, run in pairs(changed_runs) do staging.set('runs', id, run and encode(run)) end
end

return records
