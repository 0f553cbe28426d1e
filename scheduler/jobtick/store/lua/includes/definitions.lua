-- A run keeps the definition that it was made with. It holds only the revision; a definition that has been
-- replaced moves to `retired` and stays there while any run on record refers to it.
--@include records

-- The first of `count` revisions that nothing else has.
local function new_revision(count)
  stamp_format()
  return call('HINCRBY', P .. 'meta', 'revision', count or 1) - (count or 1) + 1
end

local function retire(rev, definition, users)
  call('HSET', P .. 'retired', rev, definition, rev .. ':users', users)
end

local function retire_current(id, state)
  if state.users then retire(state.rev, call('HGET', P .. 'definitions', id) or '', state.users) end
  state.users = nil
end

local function definition_of(run, state)
  if run.rev == state.rev then return call('HGET', P .. 'definitions', run.schedule) or '' end
  return call('HGET', P .. 'retired', run.rev) or ''
end

local function release_definition(run, state)
  if run.rev == state.rev then
    state.users = (state.users or 0) > 1 and state.users - 1 or nil
  elseif run.rev and call('HINCRBY', P .. 'retired', run.rev .. ':users', -1) <= 0 then
    call('HDEL', P .. 'retired', run.rev, run.rev .. ':users')
  end
end
