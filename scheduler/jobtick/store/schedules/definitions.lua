-- A run keeps the definition that it was made with. It holds only the revision; a definition that has been
-- replaced moves to `retired` and stays there while any run on record refers to it.
--@include staging

-- The first of `count` revisions that nothing else has.
local function new_revision(count)
  if not format then
    format = SHARED.FORMAT
    call('HSET', P .. 'meta', 'format', format, 'born', now)
  end
  return call('HINCRBY', P .. 'meta', 'revision', count or 1) - (count or 1) + 1
end

-- With `users` left out it has one, as the definition of an enqueued run always does.
local function retire(rev, definition, users)
  local field = string.format('%d', rev)
  stage('retired', field, definition)
  if users ~= nil then stage('retired', field .. ':users', users) end
end

local function retire_current(id, state)
  if state.users then retire(state.rev, read_field('definitions', id) or '', state.users) end
  state.users = nil
end

local function definition_of(run, state)
  if run.rev == state.rev then return read_field('definitions', run.schedule) or '' end
  return read_field('retired', string.format('%d', run.rev)) or ''
end

local function release_definition(run, state)
  if run.rev == state.rev then
    state.users = (state.users or 0) > 1 and state.users - 1 or nil
  elseif run.origin == 'enqueue' then
    retire(run.rev, false, false)
  elseif run.rev then
    local users = (tonumber(read_field('retired', run.rev .. ':users')) or 0) - 1
    if users > 0 then stage('retired', run.rev .. ':users', users) else retire(run.rev, false, false) end
  end
end
