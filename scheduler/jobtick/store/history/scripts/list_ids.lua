-- Lists what is on record for a schedule, and for the task of that name if it has been enqueued.
-- Takes:   id; first and last, the places wanted among the newest of each kind of entry; state, to leave out kinds;
--          `only`, 'schedule' or 'task'
-- Answers: `known`; lists of run ids; for an owner that was removed within the day, its last records
local records, listing = require('core/records'), require('history/listing')

local lists, removed, known = {}, {}, false
local function add(list, items)
  for _, item in ipairs(items) do list[#list + 1] = item end
end

for _, kind in ipairs(request.only and { request.only } or { 'schedule', 'task' }) do
  local owner = { [kind] = kind == 'task' and require('declarations/entries').own_name(request.id) or request.id }
  local stored = call('HEXISTS', P .. (owner.task and 'task:states' or 'states'), owner[kind]) == 1
  if stored then add(lists, listing.of_owner(owner, request.first, request.last, request.state)) end
  if not (owner.task and stored or owner.schedule and records.schedule(request.id)) then
    add(removed, call('LRANGE', records.key(owner, 'removed'), request.first, request.last))
  end
  known = known or stored or #removed > 0
end
return encode({ known = known, lists = lists, removed = removed })
