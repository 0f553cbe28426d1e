-- Makes a line's count agree with its set, and its indexes with its record.
local lines, limits = require('queue/lines'), require('queue/limits')
local upkeep = {}

local function leave_other_wait_queues(line)
  local task = require('declarations/entries').own_name(line.task)
  for _, limit in pairs({ line.lock and 'lock ' .. line.lock, line.rate and 'rate ' .. line.rate, limits.pair_of(line), 'task ' .. task }) do
    if limit ~= line.limit then call('ZREM', limits.waiters_key(limit), line.name) end
    limits.recheck(limit)
  end
end

local function is_open(line)
  return call('ZSCORE', P .. 'lines:' .. line.queue .. ' ' .. line.key, line.name) and call('ZSCORE', P .. 'turns:' .. line.queue, line.key)
    and call('ZSCORE', P .. 'open:' .. line.queue, line.name)
end

-- Any further in are found as they come to the head.
local function drop_strays(line)
  for _, id in ipairs(call('ZRANGE', P .. 'line:' .. line.name, 0, 9)) do
    local run = require('core/records').run(id)
    if not (run and lines.line_of(run) == line) then call('ZREM', P .. 'line:' .. line.name, id) end
  end
end

-- A `suspect` may also be where it does not belong. Answers whether anything was missing.
function upkeep.mend(line, suspect)
  if suspect then drop_strays(line) end
  lines.heads[line] = nil
  local queue, change = lines.queue(line.queue), call('ZCARD', P .. 'line:' .. line.name) - (line.size or 0)
  local was_wrong = change ~= 0
  if was_wrong or suspect then lines.resize(line, change) end
  if line.limit and not line.size then limits.stop_waiting(line) end
  if suspect then leave_other_wait_queues(line) end
  if not line.size then line.blocked = nil end
  if not line.size or line.blocked then
    if suspect or was_wrong then require('queue/order').close(line) end
  elseif suspect or not is_open(line) then
    require('queue/order').open(line)
    was_wrong = was_wrong or not suspect
  end
  if not line.size then return was_wrong end

  for _, field in ipairs({ 'size', line.blocked or 'ready' }) do
    if (queue[field] or 0) < line.size then lines.count(queue, field, line.size - (queue[field] or 0)) end
  end
  if line.limit then
    local waiters, record = limits.waiters_key(line.limit), lines.record(line.limit)
    if not record.size then lines.count(record, 'size', 1) end
    if not call('ZSCORE', waiters, line.name) then
      call('ZADD', waiters, limits.score(line, line.limit), line.name)
      was_wrong = true
    end
    limits.recheck(line.limit)
  end
  if line.queue ~= '' then require('queue/tickets').watch(line.queue) end
  return was_wrong
end

return upkeep
