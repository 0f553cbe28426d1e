-- Takes:   ids
-- Answers: `found`: for each, whom it follows, which of those have a success that it has yet to use, and who follows it
local records, followers = require('core/records'), require('schedules/followers')

local found = {}
for index, id in ipairs(request.ids) do
  local follow = (records.schedule(id) or NONE).follow or NONE
  found[index] = { follows = follow.ids or {}, ready = follow.ready or {}, followers = followers.of(id) }
end
return encode({ found = found })
