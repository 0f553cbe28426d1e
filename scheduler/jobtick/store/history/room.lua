-- What a task's history gives up once it takes too many bytes: output first, then successes, and resolved failures
-- last. `printed` has those of its runs that have output, by when they ended. Unresolved failures are not counted here.
local records, owners, history = require('core/records'), require('core/owners'), require('history/history')
local aging = require('history/aging')
local room = {}

local steps_left = 2 * SHARED.BATCH

function room.printed_key(task)
  return records.key(task, 'printed')
end

function room.note_output(run)
  call('ZADD', room.printed_key(run), run.ended, run.id)
end

local function drop_an_output(task)
  local id = call('ZRANGE', room.printed_key(task), 0, 0)[1]
  local run = records.run(id)
  if id then call('ZREM', room.printed_key(task), id) end
  if run and run.size and run.printed then
    owners.add(task, 'bytes', -run.printed)
    run.size = run.size - run.printed
    require('runs/output').drop(run)
  end
  return id
end

local function drop_a_run(task)
  for _, ending in ipairs(SHARED.ENDINGS) do
    for _, index in ipairs({ 'expiry', 'counted' }) do
      local key = history.key(task, index, ending)
      local id = call('ZRANGE', key, 0, 0)[1]
      local run = records.run(id)
      if id then
        call('ZREM', key, id)
        if run and run.state == ending then require('history/deletion').drop(run, task) end
        require('monitoring/stats').add('dropped:runs', 1)
        return true
      end
    end
  end
end

function room.make(task)
  records.save_owner(task)
  while (task.bytes or 0) > SHARED.MOST_TASK_BYTES do
    if steps_left == 0 then return aging.look_at(task, 'succeeded', now) end
    steps_left = steps_left - 1
    if not (drop_an_output(task) or drop_a_run(task)) then task.bytes = nil end
  end
end

return room
