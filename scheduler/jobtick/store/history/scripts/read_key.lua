-- Finds the run that holds a task's key, or held it last.
-- Takes:   task, key
-- Answers: its record or its outline, as `run`
local entries = require('declarations/entries')

local name = entries.own_name(request.task)
local run = require('runs/keys').find(name, request.key)
for _, alias in ipairs((entries.of(name) or NONE).aliases or NONE) do run = run or require('runs/keys').find(alias, request.key) end
return encode({ run = run })
