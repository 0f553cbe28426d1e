-- Each process keeps a mark in `marks`, which rises with every report, and sends the last one that it had confirmed.
-- If that is gone or lower, the data is empty or older, whatever others have written since.
-- A mark has `name` ('ROLE PATIENCE NAME'), `at` (0 at first), and `loss`, the latest loss that its process knows of.
local marks = {}

-- Answers whether nothing has been lost since the mark was made, and the id of the latest loss on record.
function marks.holds(mark)
  local meta = call('HMGET', P .. 'meta', 'loss', 'marks_dropped')
  local loss = tonumber(meta[1]) or 0
  if mark.at == 0 then return true, loss end
  local stored = tonumber(call('ZSCORE', P .. 'marks', mark.name) or meta[2]) or 0
  return loss <= mark.loss and stored >= mark.at, loss
end

-- Answers the new mark.
function marks.renew(mark)
  local holds, loss = marks.holds(mark)
  if not holds then loss = require('losses/loss').report(mark, loss) end
  local at = math.max(now, mark.at + 1)
  call('ZADD', P .. 'marks', 'GT', at, mark.name)
  return { at = at, loss = loss }
end

function marks.drop(process)
  call('ZREM', P .. 'marks', string.format('%s %d %s', process.role, process.patience, process.name))
end

-- A process that comes back after its mark was dropped must not take that for a loss.
function marks.drop_old()
  local found = call('ZRANGEBYSCORE', P .. 'marks', '-inf', now - SHARED.DAY, 'WITHSCORES', 'LIMIT', 0, SHARED.BATCH)
  if found[1] then call('HSET', P .. 'meta', 'marks_dropped', found[#found]) end
  for index = 1, #found, 2 do call('ZREM', P .. 'marks', found[index]) end
end

return marks
