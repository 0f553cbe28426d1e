-- Finds the `env` of schedules as they are now and of runs as they were made, and the parameters of tasks, while what
-- it reads stays small.
-- Takes:   subjects, each with a `schedule`, a `run` or a `task`
-- Answers: `texts`: for each, its definition if that sets `env`, or a task's parameters, or else false
local records = require('core/records')

local texts, bytes = {}, 0
for index, subject in ipairs(request.subjects) do
  local definition = ''
  if subject.run then
    local text = call('HGET', P .. 'runs', subject.run)
    local run = records.parse_run(subject.run, text) or require('history/unpacking').find(subject.run)
    bytes = bytes + (text and #text or 0)
    if run and run.rev then definition = require('schedules/definitions').of(run, records.owner(run)) end
  elseif subject.schedule then
    definition = call('HGET', P .. 'definitions', subject.schedule) or ''
  end
  if subject.task then
    texts[index] = call('HGET', P .. 'parameters', subject.task)
  else
    texts[index] = string.find(definition, '"env":', 1, true) and definition or false
  end
  bytes = bytes + 500 + #definition
  if bytes > 200000 then break end
end
return encode({ texts = texts })
