-- Reads the errors of some of a task's unresolved failures, newest first, for as long as the records read stay small.
-- Takes:   task; `failed_by`, the time to count from, by default now; offset and count
-- Answers: failures (id, when it failed, error, and `active` if it is being retried); `read`, how many places those
--          stand for; `total`, how many had failed by then
local records = require('core/records')

request.task = require('declarations/entries').own_name(request.task)
local key, failures, bytes, read = require('runs/failures').key(request), {}, 0, 0
local later = request.failed_by and call('ZCOUNT', key, request.failed_by + 1, '+inf') or 0
local first = later + request.offset
local found = call('ZREVRANGE', key, first, first + request.count - 1, 'WITHSCORES')
for index = 1, #found, 2 do
  local text = call('HGET', P .. 'runs', found[index])
  local run, cause = records.parse_run(found[index], text), nil
  for _, try in ipairs(run and run.tries or NONE) do cause = try.error or cause end
  if run and run.unresolved then
    failures[#failures + 1] = { id = run.id, at = tonumber(found[index + 1]), error = cause or run.reason or '', active = SHARED.ACTIVE[run.state] }
  end
  read, bytes = read + 1, bytes + 500 + #(text or '')
  if bytes > 300000 then break end
end
return answer({ failures = failures, read = read, total = call('ZCARD', key) - later })
