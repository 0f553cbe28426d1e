-- Reads runs by id, for as long as the answer stays small.
-- Takes:   ids; state, to read only runs in it
-- Answers: for each, its record as it is stored, with its result, queue and wait, or false; their definitions, by revision
local records, status = require('core/records'), require('queue/status')

local found, definitions, bytes = {}, {}, 0
for index, text in ipairs(call('HMGET', P .. 'runs', unpack(request.ids))) do
  local run = records.parse_run(request.ids[index], text)
  if not run then
    run = require('history/unpacking').find(request.ids[index])
    text = run and encode(run)
  end
  found[index] = false
  if run and run.state == (request.state or run.state) then
    local result, rev = run.result and call('HGET', P .. 'results', run.id) or nil, tostring(run.rev)
    if run.rev and not definitions[rev] then
      definitions[rev] = require('schedules/definitions').of(run, records.owner(run))
      bytes = bytes + #definitions[rev]
    end
    found[index] = { record = text, result = result, queue = status.queue_of(run), wait = status.wait_of(run) }
    bytes = bytes + #text + #(result or '')
    if bytes > SHARED.BATCH_BYTES then break end
  end
end
return encode({ runs = found, definitions = definitions })
