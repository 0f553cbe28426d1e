-- Chooses among a worker's queues by their weights. Steps of the golden ratio spread a holder's turns evenly over the
-- weights, with no state to keep.
local weights = {}

-- `point` is at `first` the holder's turn. Answers a place among the open queues, and a point for another choice in
-- this turn, which is again evenly spread.
function weights.choose(open, point, first)
  local total, place = 0, 1
  for _, index in ipairs(open) do total = total + request.weights[index] end
  point = (first and point * 0.6180339887498949 % 1 or point) * total
  while place < #open and point >= request.weights[open[place]] do
    point, place = point - request.weights[open[place]], place + 1
  end
  return place, point / request.weights[open[place]]
end

return weights
