-- Runs that a worker has left because it lacks their task. Each waits on a timer and is then offered again, at growing
-- intervals. A worker that knows that it has the task need not wait for that: it asks for them by name.
-- `lacking:QUEUE TASK` has those runs, and the field `lacking` of `meta` has each 'QUEUE TASK'.
local staging, records = require('core/staging'), require('core/records')
local lacking = {}

local MOST_NAMES = 200
-- The score of a run that is known to have left its timer.
local OFFERED = 1e15
local names = parse(lacking_tasks) or {}

local function key_of(name)
  return P .. 'lacking:' .. name
end

local function name_of(run)
  return (policy(run).queue or prefix) .. ' ' .. run.lacking.task
end

local function set_listed(name, listed)
  names[name] = listed
  staging.set('meta', 'lacking', next(names) and encode(names) or false)
end

local function has_room()
  local count = 0
  for _ in pairs(names) do count = count + 1 end
  return count < MOST_NAMES
end

function lacking.has_waited_enough(run)
  return run.lacking and now >= run.lacking.since + SHARED.LACKING_FOR
end

function lacking.leave_for_another(run, task)
  run.lacking = { task = task, since = (run.lacking or NONE).since or now }
  local name, since = name_of(run), run.lacking.since
  run.due = math.min(now + math.min(math.max(math.floor((now - since) / 2), 1000), 60000), since + SHARED.LACKING_FOR)
  require('queue/placement').enter(run, 'queued', 'time')
  if not names[name] and has_room() then set_listed(name, true) end
  if not names[name] then return end
  staging.on_failure('ZREM', key_of(name), run.id)
  call('ZADD', key_of(name), run.slot, run.id)
end

-- For a run that is starting, or is being withdrawn.
function lacking.unlist(run)
  local name = name_of(run)
  call('ZREM', key_of(name), run.id)
  if names[name] and call('EXISTS', key_of(name)) == 0 then set_listed(name, nil) end
end

-- Sends up to `most` runs of a task to the front of their lines. Answers how many.
function lacking.send(queue, task, most)
  local name, runs = queue .. ' ' .. task, {}
  if not names[name] or most <= 0 then return 0 end
  for _, id in ipairs(call('ZRANGEBYSCORE', key_of(name), '-inf', OFFERED / 2, 'LIMIT', 0, 2 * SHARED.BATCH)) do
    if runs[most] then break end
    local run = records.run(id)
    if run and run.lacking and run.state == 'queued' then call('ZADD', key_of(name), OFFERED, id) else call('ZREM', key_of(name), id) end
    if run and run.lacking and run.wait == 'time' then runs[#runs + 1] = run end
  end
  for _, run in ipairs(runs) do
    run.due = now
    require('queue/placement').send(run, true)
  end
  if call('EXISTS', key_of(name)) == 0 then set_listed(name, nil) end
  return #runs
end

-- Each queue and task that has such runs. With `counted`, also how many.
function lacking.list(counted)
  local found = {}
  for name in pairs(names) do
    local queue, task = string.match(name, '^(%S+) (.*)$')
    found[#found + 1] = { queue = queue, task = task, runs = counted and call('ZCARD', key_of(name)) }
  end
  return found
end

return lacking
