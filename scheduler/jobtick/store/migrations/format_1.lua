-- What format 1 lacked of format 2. format_2.lua does the rest.
local staging, records = require('core/staging'), require('core/records')
local format_1 = {}

local room = 500

-- The runs that waited for a lock were in a list, and had no tickets. The list loses them once they have those.
function format_1.give_tickets(lock)
  local key = P .. 'lock:' .. lock
  local ids = room > 0 and call('LRANGE', key, 0, room - 1) or NONE
  if ids[1] then staging.after_commit('LPOP', key, #ids) end
  room = room - #ids
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.wait == 'lock' and not run.ticket then
      run.ticket = call('HINCRBY', P .. 'meta', 'tickets', 1)
      records.save_run(run)
    end
  end
  return ids[1] or room == 0
end

local function open_failure(task)
  return task.open and task.open.failed and parse(staging.get('incidents', records.name(task, 'failed')))
end

-- Any success used to resolve a task's incident, so what failed before the open one began stays resolved.
-- A task's runs were kept by a count. Those that gave none of their own now start to age.
local function convert_enqueued(run, task)
  local incident = open_failure(task)
  local unresolved = incident and (run.state == 'failed' and run.ended >= incident.since
    or run.id == incident.run and SHARED.ACTIVE[run.state] and run.tries)
  if unresolved then require('runs/failures').add(run, task, run.ended or incident.since) end
  if not run.ended then return end
  run.weight = #require('schedules/definitions').of(run, task)
  for number = 1, run.logged and #run.tries or 0 do
    run.printed = (run.printed or 0) + #(staging.get('logs', run.id .. ':' .. number) or '')
  end
  if run.unresolved then return end
  local count, age = require('history/history').rule(run, task)
  if count == 0 then run.kept_until = now + age end
  require('history/aging').weigh(run, task)
end

-- A schedule's incident did not say which slot a success has to reach.
function format_1.convert_run(run)
  local owner = require('core/owners').find(run)
  if not owner or run.size then return end -- the release before has converted it
  if run.task then
    convert_enqueued(run, owner)
  elseif owner.open and owner.open[run.state] then
    require('monitoring/incidents').open_trouble(owner, run.state, run.last or run.slot)
  else
    return
  end
  records.save_owner(owner)
end

function format_1.finish_task(task)
  local incident, failures = open_failure(task), require('runs/failures')
  if not incident then return end
  if not (task.dropped or records.run(incident.run)) then failures.count_as_dropped({ id = incident.run }, task) end
  if task.failures or task.dropped then failures.review(task) end
end

return format_1
