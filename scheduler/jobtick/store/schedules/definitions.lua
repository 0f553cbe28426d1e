-- A run keeps the definition that it was made with. It holds only the revision. A definition that has been replaced
-- moves to `retired` and stays there while any run on record refers to it. An enqueued run's is there from the start.
local staging = require('core/staging')
local definitions = {}

-- The first of `count` revisions that nothing else has.
function definitions.new_revision(count)
  if not format then
    format = SHARED.FORMAT
    call('HSET', P .. 'meta', 'format', format)
  end
  return call('HINCRBY', P .. 'meta', 'revision', string.format('%d', count)) - count + 1
end

-- With `users` left out it has one, as the definition of an enqueued run always does.
function definitions.retire(rev, definition, users)
  local field = string.format('%d', rev)
  staging.set('retired', field, definition)
  if users ~= nil then staging.set('retired', field .. ':users', users) end
end

-- `user` is a run, or an attempt that has a revision of its own.
function definitions.of(user, owner)
  if user.rev == owner.rev then return staging.get('definitions', owner.schedule) or '' end
  return staging.get('retired', string.format('%d', user.rev)) or ''
end

function definitions.release(user, owner)
  if user.rev == owner.rev then
    owner.users = (owner.users or 0) > 1 and owner.users - 1 or nil
  elseif owner.task then
    definitions.retire(user.rev, false)
  elseif user.rev then
    local users = (tonumber(staging.get('retired', user.rev .. ':users')) or 0) - 1
    if users > 0 then staging.set('retired', user.rev .. ':users', users) else definitions.retire(user.rev, false, false) end
  end
end

-- For a schedule whose definition is about to be replaced or removed.
function definitions.retire_current(state)
  if state.users then definitions.retire(state.rev, definitions.of(state, state), state.users) end
  state.users = nil
end

return definitions
