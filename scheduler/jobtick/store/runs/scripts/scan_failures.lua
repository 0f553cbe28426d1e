-- One step of a scan over a task's unresolved failures.
-- Takes:   task, cursor
-- Answers: `known`; each run's id and then when it failed, in one list; the cursor to go on from, '0' at the end
--@include records
--@include failures

local id = enqueued(request.task)
local found = call('ZSCAN', failures_of(id), request.cursor, 'COUNT', 1000)
return answer({ known = load_state(id) ~= nil, cursor = found[1], failures = found[2] })
