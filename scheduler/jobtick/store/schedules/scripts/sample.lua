-- Picks evenly among the schedules that are due within a span, in order of their next slot.
-- Takes:   span, in ms; most
-- Answers: ids, and how many schedules they stand for
local total = call('ZCOUNT', P .. 'due', '-inf', now + request.span)
local count, ids = math.min(total, request.most), {}
for index = 1, count do
  local rank = math.floor((index - 0.5) * total / count)
  ids[index] = call('ZRANGE', P .. 'due', rank, rank)[1]
end
return encode({ ids = ids, total = total, now = now })
