-- Lists the latest runs that ended in a span of time, from one of three sources.
-- Takes:   states, since, most; `before`, a time and an id; and `names`, for the schedules and tasks of those names, or
--          with `schedules_only` the former; or `packs`, how many to look into, with the time `packs_since` and any
--          `packs_before`; or else it reads the timeline
-- Answers: `entries`, each a time and an id, in no order; `gone`, the time up to which some have left their histories;
--          for each index that has more, an `unfinished` request that goes on; how many of the names it has `read`;
--          or `packs_before`, if there are more
local records, history, listing = require('core/records'), require('history/history'), require('history/listing')

local since, before, most = request.since, request.before, request.most
local reply, work = { entries = {}, unfinished = {}, gone = 0 }, 0

local function add_range(key, ending, owner)
  local entries = listing.range(key, since, before, most)
  for _, entry in ipairs(entries) do table.insert(reply.entries, entry) end
  if entries[most] then
    table.insert(reply.unfinished, { states = { ending }, before = entries[most], schedules_only = request.schedules_only,
      names = owner and { owner.schedule or owner.task } })
  end
  work = work + 5
end

local function add_packed(id)
  for _, entry in ipairs(require('history/unpacking').entries(id)) do
    local early = not before or entry[1] < before[1] or (entry[1] == before[1] and listing.is_before(entry[2], before[2]))
    if early and entry[1] >= since then table.insert(reply.entries, entry) end
  end
end

local function add_owner(owner)
  for _, ending in ipairs(request.states) do
    if (owner.totals or NONE)[ending] then add_range(history.key(owner, 'history', ending), ending, owner) end
    if ending == 'succeeded' and owner.schedule then add_packed(owner.schedule) end
    reply.gone = math.max(reply.gone, (owner.gone or NONE)[ending] or 0)
  end
end

if request.names then
  for index, name in ipairs(request.names) do
    local schedule, task = records.schedule(name), not request.schedules_only and records.task(require('declarations/entries').own_name(name))
    if schedule then add_owner(schedule) end
    if task then add_owner(task) end
    reply.read = index
    if work + #reply.entries > 2000 then break end
  end
elseif request.packs then
  local schedules = listing.range(P .. 'packed', request.packs_since, request.packs_before, request.packs)
  for _, entry in ipairs(schedules) do add_packed(entry[2]) end
  reply.packs_before = schedules[request.packs]
else
  for _, ending in ipairs(request.states) do
    add_range(P .. 'timeline:' .. ending, ending)
    reply.gone = math.max(reply.gone, tonumber(call('HGET', P .. 'meta', 'gone:' .. ending)) or 0)
  end
end
return answer(reply)
