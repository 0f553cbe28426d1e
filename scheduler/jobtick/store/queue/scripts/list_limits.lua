-- Names some locks and rates that are in use. Those that have a timer, and so have waiters, are looked for first.
-- Takes:   most, of each place that names some
-- Answers: for 'lock' and 'rate': `waiting`, how many runs wait for each name; `known`, how many names are on record
local reply = { lock = { waiting = {} }, rate = { waiting = {} } }

local function note(kind, name)
  if reply[kind] then reply[kind].waiting[name] = require('queue/lines').record(kind .. ' ' .. name).runs or 0 end
end

for _, member in ipairs(call('ZRANGE', P .. 'timers', 0, request.most - 1)) do note(string.match(member, '^(%a+) (.*)$')) end
for kind, hash in pairs({ lock = 'locks', rate = 'rates' }) do
  local found = call('HSCAN', P .. hash, 0, 'COUNT', request.most)[2]
  for index = 1, #found, 2 do note(kind, found[index]) end
  reply[kind].known = call('HLEN', P .. hash)
end
return encode(reply)
