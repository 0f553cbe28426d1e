-- One step of a scan over a task's unresolved failures.
-- Takes:   task, cursor
-- Answers: `known`; each run's id and then when it failed, in one list; the cursor to go on from, '0' at the end
request.task = require('declarations/entries').own_name(request.task)
local found = call('ZSCAN', require('runs/failures').key(request), request.cursor, 'COUNT', 1000)
return answer({ known = require('core/records').task(request.task) ~= nil, cursor = found[1], failures = found[2] })
