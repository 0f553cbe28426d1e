-- Reads what some runs wait for.
-- Takes:   ids
-- Answers: `found`, by id for those that wait: a `kind`; its `queue` and that queue's `workers`, unless it is external;
--          and as they apply, the time `at`, the `limit`, how many runs are `ahead`, and the run that it is `behind`
local records, placement, status = require('core/records'), require('queue/placement'), require('queue/status')

local function obstacle_of(run)
  local kind = run.state == 'retrying' and 'retry' or run.lacking and run.wait == 'time' and 'task' or run.wait
    or run.caller and 'caller' or 'queue'
  local found, key, score, timed = { kind = kind }, placement.place_of(run)
  if not run.caller then
    found.queue = require('queue/rq').queue_of(run)
    found.workers = status.workers(found.queue)
  end
  if timed then
    found.at = score
  elseif run.wait and key then
    found.ahead = call('ZCOUNT', P .. key, '-inf', string.format('(%d', score))
  end
  if kind == 'lock' or kind == 'rate' then
    found.limit = status.of(kind, require('queue/limits').name_of(run, kind))
  elseif kind == 'key' then
    found.behind = status.outlines({ run.predecessor }, 1)[1]
  elseif kind == 'pause' then
    found.at = require('schedules/pauses').end_of(records.owner(run))
  elseif kind == 'parent' then
    found.at, found.ahead = require('schedules/pauses').end_of(records.state(run.under) or NONE), nil
  elseif kind == 'turn' then
    found.behind = status.outlines(call('ZRANGE', records.key(run, 'active'), 0, 0), 1)[1]
  end
  return found
end

local found = {}
for _, id in ipairs(request.ids) do
  local run = records.run(id)
  if run and (run.state == 'queued' or run.state == 'retrying') then found[id] = obstacle_of(run) end
end
return encode({ found = found })
