-- What a script does when it has failed: it names the runs, owners and lines that it had loaded, for a ticker to repair.
local staging, records, commands = require('core/staging'), require('core/records'), require('core/commands')
local suspects = {}

-- A run that never reached the records can be taken out of the indexes only with the help of this outline.
local function outline(run)
  local rules = policy(run)
  return encode({ id = run.id, schedule = run.schedule, task = run.task, under = run.under, caller = run.caller,
    policy = { queue = rules.queue, priority = rules.priority, fair_key = rules.fair_key, task = rules.task, lock = rules.lock,
      rate_key = rules.rate_key } })
end

local function name_suspects()
  local fields = {}
  for kind, loaded in pairs(records.loaded) do
    for name, record in pairs(loaded) do
      local run = kind == 'run' and (record or records.deleted[name])
      fields[#fields + 1], fields[#fields + 2] = kind .. ':' .. name, run and outline(run) or ''
    end
  end
  commands.in_batches('HSET', P .. 'suspects', fields)
end

function suspects.fail(fault, committed)
  for key, words in pairs(staging.gathered) do
    if words then pcall(staging.send, key) end
  end
  for index = committed and 0 or #staging.undo, 1, -1 do pcall(call, unpack(staging.undo[index])) end
  pcall(name_suspects)
  local text = commands.error_text(fault)
  return redis.error_reply(string.find(text, '^%u+ ') and text or 'ERR ' .. text)
end

return suspects
