-- Lists what is on record for a schedule, and for the task of that name if it has been enqueued.
-- Takes:   id; first and last, the places wanted among the newest of each kind of entry; state, to leave out kinds
-- Answers: `known`; lists of run ids; for a schedule removed within the day, its last records
--@include records
--@include listing

local lists, removed, known = {}, {}, false
local function add(list, items)
  for _, item in ipairs(items) do list[#list + 1] = item end
end

for _, id in ipairs({ request.id, enqueued(request.id) }) do
  local stored = call('HEXISTS', P .. 'states', id) == 1
  if stored then add(lists, (id_lists(id, request.first, request.last, request.state))) end
  if not load_schedule(id) then add(removed, call('LRANGE', P .. 'removed:' .. id, request.first, request.last)) end
  known = known or stored or #removed > 0
end
return encode({ known = known, lists = lists, removed = removed })
