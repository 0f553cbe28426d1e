-- Takes:   ids
-- Answers: `found`: for each, whom it follows, which of those have a success that it has yet to use, and who follows it
--@include records
--@include followers

local found = {}
for index, id in ipairs(request.ids) do
  local follow = (load_schedule(id) or NO_POLICY).follow or NO_POLICY
  found[index] = { follows = follow.ids or {}, ready = follow.ready or {}, followers = followers_of(id) }
end
return encode({ found = found })
