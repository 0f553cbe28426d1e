-- Prefixes share RQ's keys, so a queue's name belongs to the first that uses it, until that has had no use for it for
-- a day. One hash among RQ's keys has, for each name, 'TIME PREFIX'.
local staging = require('core/staging')
local names = {}

local OWNERS, HOUR = RQ .. ':jobtick:queues', 3600000

local function read(text)
  local time, owner = string.match(text or '', '^(%d+) (.*)$')
  return owner, now - (tonumber(time) or 0)
end

-- Answers an error for the script to return, if the name is another prefix's. Call it before any other write.
function names.claim(queue)
  local owner, age = read(call('HGET', OWNERS, queue))
  if owner and owner ~= prefix and age < SHARED.DAY then return redis.error_reply('JOBTICK_QUEUE ' .. queue .. ' ' .. owner) end
  if owner ~= prefix or age > HOUR then call('HSET', OWNERS, queue, string.format('%d ', now) .. prefix) end
end

local function is_in_use(queue)
  for _, wait in ipairs(SHARED.WAITS) do
    if staging.get('waits', wait .. ' ' .. queue) then return true end
  end
  return staging.get('queues', queue)
end

-- For a sweep: keeps some of the names that schedules feed or runs wait for, and frees those that have had their day.
function names.keep_some()
  local found = call('HSCAN', OWNERS, staging.get('meta', 'names_at') or 0, 'COUNT', 100)
  for index = 1, #found[2], 2 do
    local queue, owner, age = found[2][index], read(found[2][index + 1])
    if owner == prefix and age > HOUR and is_in_use(queue) then
      names.claim(queue)
    elseif age >= SHARED.DAY then
      call('HDEL', OWNERS, queue)
    end
  end
  staging.set('meta', 'names_at', found[1] ~= '0' and found[1])
end

return names
