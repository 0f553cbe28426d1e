-- Reads where tasks with enqueued runs stand.
-- Takes:   names; or else offset and count, for a page of all, in order of name
-- Answers: tasks (its state, and how many runs are active); `total`
local records = require('core/records')

local tasks = {}
for _, name in ipairs(request.names or call('ZRANGE', P .. 'tasks', request.offset, request.offset + request.count - 1)) do
  local task = records.task(request.names and require('declarations/entries').own_name(name) or name)
  if task then tasks[#tasks + 1] = { state = task, active = call('ZCARD', records.key(task, 'active')) } end
end
return answer({ tasks = tasks, total = call('ZCARD', P .. 'tasks') })
