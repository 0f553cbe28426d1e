-- What can be asked of an owner's state, and how owners are named in a set that has both kinds.
local records = require('core/records')
local owners = {}

function owners.label(of)
  return of.task and 'task:' .. of.task or 'schedule:' .. of.schedule
end

-- Answers a table with `schedule` or `task`, as `records.owner` takes it.
function owners.labelled(label)
  local kind, name = string.match(label, '^(%a+):(.*)$')
  return { [kind] = name }
end

-- The state, if there is one.
function owners.find(of)
  if of.task then return records.task(of.task) end
  return records.state(of.schedule)
end

function owners.delete(owner)
  owner.deleted = true
  records.save_owner(owner)
end

function owners.at_limit(state)
  local limit = policy(state).limit
  return limit and (state.count or 0) >= limit
end

function owners.is_following(state)
  return state.follow and not state.paused and not owners.at_limit(state)
end

-- Counts are left out of records when they are zero.
function owners.add(owner, field, change)
  local count = (owner[field] or 0) + change
  owner[field] = count > 0 and count or nil
end

return owners
