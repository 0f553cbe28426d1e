-- Reads what is wrong now, by key or in a scan.
-- Takes:   keys, and `whole` to have each one's output too; or else `hash` and `cursor`
-- Answers: `found`: each key, with its incident if one is open, and its schedule's tags, group and end of silence as
--          they are now; after a scan, the cursor to go on from, which is '0' at the end
local records, reply = require('core/records'), { found = {} }

-- A key is as `records.name` makes it. Some kinds have a queue in place of an owner, or nothing.
local function owner_under(key)
  local kind, name = string.match(key, '^([^:]*):(.*)$')
  if kind == 'task' then return records.task(string.match(name, ':(.*)')) end
  return require('alert_kinds').OF_OWNERS[kind or ''] and records.schedule(name)
end

local function add(key, text)
  local incident, state = parse(text), owner_under(key)
  if incident and not request.whole then incident.log_tail = nil end
  reply.found[#reply.found + 1] = { key = key, incident = incident,
    schedule = state and { tags = state.tags, group = state.group, silenced = state.silence and state.silence.ends } or nil }
end

if request.keys then
  local conditions = call('HMGET', P .. 'conditions', unpack(request.keys))
  for index, text in ipairs(call('HMGET', P .. 'incidents', unpack(request.keys))) do add(request.keys[index], text or conditions[index]) end
else
  local found = call('HSCAN', P .. request.hash, request.cursor, 'COUNT', 250)
  for index = 1, #found[2], 2 do add(found[2][index], found[2][index + 1]) end
  reply.cursor = found[1]
end
return answer(reply)
