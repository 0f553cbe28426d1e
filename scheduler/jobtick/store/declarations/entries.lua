-- Reads `declarations`, which has an entry for each name of a task that declares options or aliases.
local staging = require('core/staging')
local entries, loaded = {}, {}

function entries.of(name)
  if loaded[name] == nil then loaded[name] = parse(staging.get('declarations', name)) or false end
  return loaded[name] or nil
end

function entries.set(name, entry)
  loaded[name] = entry or false
  staging.set('declarations', name, entry and encode(entry) or false)
end

-- The name that a task's enqueued runs are kept under: its own, and not an alias.
function entries.own_name(name)
  local own = (entries.of(name) or NONE).alias_of
  return own and not (entries.of(own) or NONE).alias_of and own or name
end

-- An order or a definition with the queue that it will have, for a check before anything is stored.
function entries.with_queue(record, name)
  if not name or policy(record).queue then return record end
  local entry = (request.declarations or NONE)[name] or entries.of(name)
  return { policy = { queue = policy(entry or NONE).queue } }
end

-- The name of the task that a schedule's definition runs, or nil if it runs a command.
function entries.task_in(id, definition)
  if string.find(definition, '"external":true', 1, true) and (parse(string.match(definition, '^[^\n]*')) or NONE).external then
    return nil
  end
  if not (string.find(definition, '"task":', 1, true) or string.find(definition, '"command":', 1, true)) then return id end
  local work = parse(string.match(definition, '\n(.*)'))
  return work and not work.command and (type(work.task) == 'string' and work.task or id) or nil
end

return entries
