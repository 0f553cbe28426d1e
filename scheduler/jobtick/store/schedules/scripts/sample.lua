-- Picks evenly among the schedules that are due within a span, in order of their next slot, and among the others.
-- Takes:   span, in ms; most
-- Answers: for each of the two, ids and the `weight` of each. Of the others, only those that may yet start in the span
local may_start_sooner = require('schedules/outlook')

local function pick(first, total, keep)
  local count, ids = math.min(total, request.most), {}
  for index = 1, count do
    local rank = first + math.floor((index - 0.5) * total / count)
    local id = call('ZRANGE', P .. 'due', rank, rank)[1]
    if not keep or keep(id) then ids[#ids + 1] = id end
  end
  return { ids = ids, weight = count > 0 and total / count or 1 }
end

local due = call('ZCOUNT', P .. 'due', '-inf', now + request.span)
return answer({ samples = { pick(0, due), pick(due, call('ZCARD', P .. 'due') - due, may_start_sooner) } })
