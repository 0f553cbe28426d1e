-- Reads what some runs wait for. One that is running does if its lease has run out.
-- Takes:   ids
-- Answers: `found`, by id for those that wait: a `kind`; its `queue` and that queue's `workers`, unless it is external;
--          and as they apply, the time `at`, the `limit`, how many runs are `ahead`, the run that it is `behind`, and
--          whether its task or its queue is `paused`
local records, placement, status = require('core/records'), require('queue/placement'), require('queue/status')

-- At least so many: those before it in its line, and one of each line that is before that.
local function ahead_of(run)
  local line = require('queue/lines').load(require('queue/lines').name_of(run))
  local waiters = require('queue/limits').waiters_key(line.limit or '')
  local function before(key, member)
    local score = call('ZSCORE', key, member)
    return score and call('ZCOUNT', key, '-inf', '(' .. score) or 0
  end
  return before(P .. 'line:' .. line.name, run.id) + before(waiters, line.name)
end

local function obstacle_of(run)
  local kind = run.state == 'retrying' and 'retry' or run.lacking and run.wait == 'time' and 'task' or status.wait_of(run)
    or run.caller and 'caller' or 'queue'
  local found, key, score, timed = { kind = kind }, placement.place_of(run)
  if not run.caller then
    found.queue = policy(run).queue or prefix
    found.workers = status.workers(found.queue)
  end
  if timed then
    found.at = score
  elseif run.wait and key then
    found.ahead = call('ZCOUNT', P .. key, '-inf', string.format('(%d', score))
  end
  if kind == 'lock' or kind == 'rate' then
    found.limit, found.ahead = status.of(kind, policy(run)[kind == 'lock' and 'lock' or 'rate_key']), ahead_of(run)
  elseif kind == 'hold' then
    local pause = require('queue/pauses').holding(run) or NONE
    found.at, found.paused = pause.ends, pause.kind or 'task'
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
  local lease = run and run.state == 'running' and tonumber(call('ZSCORE', P .. 'leases', run.tries[#run.tries].worker))
  if lease and lease < now then found[id] = { kind = 'lapse', at = lease } end
end
return encode({ found = found })
