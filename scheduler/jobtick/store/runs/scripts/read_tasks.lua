-- Reads where tasks with enqueued runs stand.
-- Takes:   names; or else offset and count, for a page of all, in order of name
-- Answers: tasks (id, state, and how many runs are active); `total`
--@include records

local ids, tasks = {}, {}
for index, name in ipairs(request.names or ids) do ids[index] = enqueued(name) end
if not request.names then ids = call('ZRANGE', P .. 'tasks', request.offset, request.offset + request.count - 1) end
for _, id in ipairs(ids) do
  local state = load_state(id)
  if state then tasks[#tasks + 1] = { id = id, state = state, active = call('ZCARD', P .. 'active:' .. id) } end
end
return answer({ tasks = tasks, total = call('ZCARD', P .. 'tasks') })
