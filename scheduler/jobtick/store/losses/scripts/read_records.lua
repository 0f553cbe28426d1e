-- Reads schedules as they are stored, for as long as the answer stays small.
-- Takes:   mark; ids; `whole`, to have more than the states
-- Answers: `lost` if the mark does not hold. Or `states`, with false for what is absent; and if `whole`, `definitions`,
--          and `removals`: for an id with no definition, when it was removed
if not require('losses/marks').holds(request.mark) then return answer({ lost = true }) end

local ids, reply = request.ids, {}
local count = #ids
if request.whole then
  local bytes = 0
  reply.definitions, reply.removals, count = {}, {}, 0
  while count < #ids and bytes < 1000000 do
    for _, definition in ipairs(call('HMGET', P .. 'definitions', unpack(ids, count + 1, math.min(count + 10, #ids)))) do
      count, bytes = count + 1, bytes + #(definition or '')
      reply.definitions[count] = definition
      if not definition then reply.removals[ids[count]] = require('schedules/removals').time_of(ids[count]) end
    end
  end
end
reply.states = call('HMGET', P .. 'states', unpack(ids, 1, count))
return answer(reply)
