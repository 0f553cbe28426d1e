-- Reads ahead for a batch: many fields with one command, which `staging.get` then gives out.
local staging, records = require('core/staging'), require('core/records')
local read_ahead = {}

function read_ahead.fields(hash, fields)
  if not fields[2] then return end
  local found, texts = staging.known[hash] or {}, call('HMGET', P .. hash, unpack(fields))
  for index = 1, #fields do found[fields[index]] = texts[index] end
  staging.known[hash] = found
end

-- Runs, and their schedules' states. Answers those schedules' ids.
function read_ahead.runs(ids)
  if not ids[2] then return NONE end
  read_ahead.fields('runs', ids)
  local schedules = {}
  for _, id in ipairs(ids) do schedules[#schedules + 1] = (records.run(id) or NONE).schedule end
  read_ahead.fields('states', schedules)
  return schedules
end

function read_ahead.lanes(holder, lanes)
  local names, lane_name = {}, require('runs/leases').lane_name
  for index, lane in ipairs(lanes) do names[index] = lane_name(holder, lane) end
  read_ahead.fields('held', names)
end

-- The runs at the head of a line, with their definitions. `head` has their ids and positions.
function read_ahead.line(head)
  local ids = {}
  for index = 1, #head - 2, 2 do ids[#ids + 1] = head[index] end
  read_ahead.fields('definitions', read_ahead.runs(ids))
end

-- What a holder's reports and free lanes concern.
function read_ahead.exchange(holder, reports, free)
  local lanes, ids, reported = {}, {}, {}
  for index, each in ipairs(reports) do lanes[index], ids[#ids + 1], reported[each.lane] = each.lane, each.run, true end
  for _, lane in ipairs(free) do lanes[#lanes + 1] = not reported[lane] and lane or nil end
  read_ahead.lanes(holder, lanes)
  read_ahead.runs(ids)
  if ids[2] and (records.run(ids[1]) or NONE).parent then require('steps/children').read_ahead(ids) end
end

return read_ahead
