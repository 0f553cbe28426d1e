-- Takes:   ids; `group`, unless the sync has none
-- Answers: `others`, those of the ids that belong to another group; and the `project` that the group has on record
local others = {}
for index, text in ipairs(request.ids[1] and call('HMGET', P .. 'states', unpack(request.ids)) or NONE) do
  local group = text and string.find(text, '"group":', 1, true) and (parse(text) or NONE).group
  if group and group ~= request.group then others[#others + 1] = request.ids[index] end
end
return encode({ others = others, project = request.group and call('HGET', P .. 'projects', request.group) })
