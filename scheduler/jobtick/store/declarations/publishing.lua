-- Stores what a process says that tasks declare. An entry stands for as long as the worker that published it is alive,
-- and until then only a worker that is starting replaces it. So old and new code do not undo each other all the time.
local staging, records, entries = require('core/staging'), require('core/records'), require('declarations/entries')

local alive = {}

local function is_alive(worker)
  if worker and alive[worker] == nil then alive[worker] = (tonumber(call('ZSCORE', P .. 'alive', worker)) or 0) >= now end
  return alive[worker or '']
end

local function drop_lost_aliases(name, old, new)
  local kept = {}
  for _, alias in ipairs(new.aliases or NONE) do kept[alias] = true end
  for _, alias in ipairs(old.aliases or NONE) do
    if not kept[alias] and (entries.of(alias) or NONE).alias_of == name then entries.set(alias, nil) end
  end
end

-- A task's state says whether it has an entry, so that enqueueing any other task need not look.
local function note_change(name, entry)
  local task = records.task(name)
  staging.set('redeclaring', 'schedules', '0')
  if not task then return end
  task.declared = entry.version and true or nil
  records.save_owner(task)
  staging.set('redeclaring', 'task:' .. name, '')
  if entry.alias_of then require('declarations/renaming').begin(task, entry.alias_of) end
end

-- `from` has a worker's name and `starting`; or `client`; or nothing, for a process that is handing a run back.
return function(declarations, from)
  local names = {}
  for name in pairs(declarations) do names[#names + 1] = name end
  table.sort(names)
  if from.worker then require('core/read_ahead').fields('declarations', names) end
  for _, name in ipairs(names) do
    local new, old = declarations[name], entries.of(name)
    local changed = (old or NONE).digest ~= new.digest or (old and old.client and old.alias_of and not from.client)
    local adopting = old and from.worker and old.by ~= from.worker
    if (changed or adopting) and (from.starting or not old or old.by == from.worker or not is_alive(old.by)) then
      local entry = { by = from.worker, client = from.client }
      for field, value in pairs(new) do entry[field] = value end
      entries.set(name, entry)
      drop_lost_aliases(name, old or NONE, entry)
      if changed then note_change(name, entry) end
    end
  end
end
