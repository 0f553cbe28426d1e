-- Gives a run its place in its line, and a line its place in its queue. lines.lua explains the keys.
local staging, lines = require('core/staging'), require('queue/lines')
local order, heads, moved = {}, lines.heads, lines.moved

-- The score in `turns` that is behind all others of its rank, or `first` behind only those that have missed a turn.
function order.turn(line, first)
  local queue = lines.queue(line.queue)
  lines.count(queue, 'turn', 1)
  return line.rank * lines.RANK + (first and 0 or SHARED.NEVER) + queue.turn
end

-- One that has been offered a limit had its turn when it was held back, so it goes first.
function order.open(line)
  local position = select(2, lines.head(line))
  call('ZADD', P .. 'lines:' .. line.queue .. ' ' .. line.key, position - (line.limit and lines.FRONT or 0), line.name)
  call('ZADD', P .. 'turns:' .. line.queue, 'NX', order.turn(line, line.limit), line.key)
  line.since, moved[line] = nil, true
  lines.count(line)
end

function order.close(line)
  local key = P .. 'lines:' .. line.queue .. ' ' .. line.key
  call('ZREM', key, line.name)
  if call('EXISTS', key) == 0 then call('ZREM', P .. 'turns:' .. line.queue, line.key) end
  staging.write('ZREM', P .. 'open:' .. line.queue, line.name)
  line.since, heads[line] = nil, nil
end

-- `place` is true for the front, or a position that the run is to keep.
function order.add(run, place)
  local line = lines.load(lines.name_of(run))
  local queue, is_new = lines.queue(line.queue), not line.size
  local latest = math.max(now * 1000, (queue.latest or 0) + 1)
  local position = tonumber(place) or latest - (place and lines.FRONT or 0)
  queue.latest = string.format('%d', latest) -- JSON would round it
  staging.write('ZADD', P .. 'line:' .. line.name, place and position or queue.latest, run.id)
  lines.resize(line, 1)
  if is_new then
    heads[line] = { run.id, position, at = 1 }
    order.open(line)
    if paused then require('queue/limits').hold_if_paused(line) end
  elseif place then
    heads[line], moved[line] = nil, true
    call('ZADD', P .. 'lines:' .. line.queue .. ' ' .. line.key, 'XX', 'LT', position, line.name)
  end
end

return order
