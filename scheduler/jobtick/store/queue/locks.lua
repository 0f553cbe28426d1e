-- Who has a lock's permits: the runs whose attempts are running under it.
local staging, records = require('core/staging'), require('core/records')
local locks, loaded = {}, {}

function locks.holders(name)
  if not loaded[name] then
    loaded[name] = {}
    for id in string.gmatch(staging.get('locks', name) or '', '%S+') do table.insert(loaded[name], id) end
  end
  return loaded[name]
end

function locks.take_permit(run)
  local holders = locks.holders(policy(run).lock)
  table.insert(holders, run.id)
  staging.set('locks', policy(run).lock, table.concat(holders, ' '))
end

-- Answers whether the run had a permit.
function locks.leave(name, id)
  local holders = locks.holders(name)
  for place = 1, #holders do
    if holders[place] == id then
      table.remove(holders, place)
      staging.set('locks', name, holders[1] and table.concat(holders, ' ') or false)
      return true
    end
  end
end

-- A holder whose record is lost comes to be the oldest in time, so only that one need be checked.
function locks.has_free_permit(run)
  local holders = locks.holders(policy(run).lock)
  while #holders >= (policy(run).lock_size or DEFAULT.lock_size) do
    if (records.run(holders[1]) or NONE).state == 'running' then return false end
    locks.leave(policy(run).lock, holders[1])
  end
  return true
end

return locks
