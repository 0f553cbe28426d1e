-- Reads schedules by id, for as long as the answer stays small.
-- Takes:   ids
-- Answers: for each, its definition and state as they are stored, with false for what is absent
local schedules, bytes = {}, 0
for index, id in ipairs(request.ids) do
  local definition = call('HGET', P .. 'definitions', id)
  schedules[index] = { definition = definition, state = call('HGET', P .. 'states', id) }
  bytes = bytes + (definition and #definition or 0)
  if bytes > 1000000 then break end
end
return encode({ schedules = schedules, now = now })
