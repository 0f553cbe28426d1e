-- Reads schedules by id, for as long as the answer stays small.
-- Takes:   ids
-- Answers: for each, its definition and state as texts, with false for what is absent

-- A state does not change when its latest run starts.
local function up_to_date(id, text)
  local state = text and string.find(text, '"last":"queued"', 1, true) and parse(text)
  local slot = state and tonumber(state.last_at)
  for _, run in ipairs(slot and call('ZRANGEBYSCORE', P .. 'active:' .. id, slot, slot) or NONE) do
    if (parse(call('HGET', P .. 'runs', run)) or NONE).state == 'running' then
      state.last = 'running'
      return encode(state)
    end
  end
  return text
end

local schedules, bytes = {}, 0
for index, id in ipairs(request.ids) do
  local definition = call('HGET', P .. 'definitions', id)
  schedules[index] = { definition = definition, state = up_to_date(id, call('HGET', P .. 'states', id)) }
  bytes = bytes + (definition and #definition or 0)
  if bytes > 1000000 then break end
end
return encode({ schedules = schedules, now = now })
