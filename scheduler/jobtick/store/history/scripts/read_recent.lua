-- The newest entries of several histories, for as long as the records read stay small.
-- Takes:   ids, of schedules or of enqueued tasks, and with `tasks` of the latter; count
-- Answers: for each id, its entries, newest first, and the id of its latest failed run
local history, listing = require('history/history'), require('history/listing')

local histories, bytes = {}, 0

-- The next readable run in a list of ids, which is kept as the list's head.
local function advance(list)
  list.head = nil
  while not list.head and list.at < #list.ids do
    list.at = list.at + 1
    local text = call('HGET', P .. 'runs', list.ids[list.at])
    local run = parse(text) or require('history/unpacking').find(list.ids[list.at])
    bytes = bytes + 200 + (text and #text or 0)
    if run and type(run.last or run.slot) == 'number' then
      list.head = { id = run.id, state = run.state, at = run.last or run.slot, slots = run.slots or 1,
        ended = run.tries and run.ended }
    end
  end
  return list
end

for index, name in ipairs(request.ids) do
  local is_schedule = not request.tasks and call('HEXISTS', P .. 'definitions', name) == 1
  local owner = is_schedule and { schedule = name } or { task = require('declarations/entries').own_name(name) }
  local lists, entries = {}, {}
  for place, ids in ipairs(listing.of_owner(owner, 0, request.count - 1)) do lists[place] = advance({ at = 0, ids = ids }) end
  while #entries < request.count do
    local newest
    for _, list in ipairs(lists) do
      if list.head and (not newest or list.head.at > newest.head.at) then newest = list end
    end
    if not newest then break end
    entries[#entries + 1] = newest.head
    advance(newest)
  end
  local failures = require('runs/failures').key(owner)
  if owner.schedule and call('EXISTS', failures) == 0 then failures = history.key(owner, 'counted', 'failed') end
  histories[index] = { entries = entries, failed = call('ZRANGE', failures, -1, -1)[1] or false }
  if bytes > 150000 then break end
end
return encode({ histories = histories })
