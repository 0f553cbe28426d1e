-- Who goes next in a queue: the highest priority; within that, the fair key whose turn it is; and of that key's open
-- lines, the one whose first run came first. A key goes to the back only as the next run is chosen, so that it is
-- behind any key that has come meanwhile.
local records, lines = require('core/records'), require('queue/lines')
local choice = {}

local function first_of_key(queue, key)
  local set = P .. 'lines:' .. queue.name .. ' ' .. key
  while true do
    local name, score, _, following = unpack(call('ZRANGE', set, 0, 1, 'WITHSCORES'))
    local line = name and lines.load(name)
    local position = following and not line.limit and select(2, lines.head(line))
    if not position or position <= tonumber(following) or position == tonumber(score) then return line end
    call('ZADD', set, position, name)
  end
end

local function first_line(queue)
  local served = queue.served and lines.load(queue.served)
  if served and served.size and served.size == queue.ready and not served.blocked then return served end
  local turns = P .. 'turns:' .. queue.name
  if served then call('ZADD', turns, 'XX', require('queue/order').turn(served), served.key) end
  queue.served = nil
  while true do
    local key = call('ZRANGE', turns, 0, 0)[1]
    local line = key and first_of_key(queue, key)
    if line or not key then return line end
    call('ZREM', turns, key)
  end
end

-- Answers the first line, if one is open, and its first run, unless the line was out of order. `lanes` are to be filled.
function choice.next(queue, lanes)
  if lines.move_on then lines.move_on() end
  local line = first_line(queue)
  if queue.lapsed or (queue.ready and not line) then
    queue.lapsed = nil
    lines.note(queue, 'is_barren', not line)
    lines.count(queue)
  end
  if not line then return nil end
  local run = records.run((lines.head(line, math.ceil(lanes * math.min((line.size or 0) / (queue.ready or 1), 1)))))
  if run and line.size and not line.blocked and lines.line_of(run) == line then return line, run end
  require('upkeep/lines').mend(line, true)
  return line
end

return choice
