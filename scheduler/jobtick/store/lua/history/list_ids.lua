-- Lists what is on record for a schedule, and for the task of that name if it has been enqueued.
-- Takes:   id; most, of the newest of each kind of entry
-- Answers: `known`; the ids of runs; for a schedule removed within the day, its last records
--@include records

local ids, removed, known, last = {}, {}, false, request.most - 1
local function add(list, items)
  for _, item in ipairs(items) do list[#list + 1] = item end
end

for _, id in ipairs({ request.id, enqueued(request.id) }) do
  local stored = call('HEXISTS', P .. 'states', id) == 1
  if stored then
    add(ids, call('ZREVRANGE', P .. 'active:' .. id, 0, last))
    add(ids, call('ZREVRANGE', P .. 'waiting:' .. id, 0, last))
    for _, ending in ipairs(SHARED.ENDINGS) do add(ids, call('LRANGE', P .. ending .. ':' .. id, 0, last)) end
  end
  if not load_schedule(id) then add(removed, call('LRANGE', P .. 'removed:' .. id, 0, last)) end
  known = known or stored or #removed > 0
end
return encode({ known = known, ids = ids, removed = removed })
