-- Reads what some runs wait for.
-- Takes:   ids
-- Answers: `found`, by id for those that wait: a `kind`; its `queue` and that queue's `workers`, unless it is external;
--          and as they apply, the time `at`, the `limit`, how many runs are `ahead`, and the run that it is `behind`
--@include records
--@include standings

local function obstacle_of(run)
  local kind = run.state == STATE.retrying and 'retry' or run.wait or run.caller and 'caller' or 'queue'
  local found = { kind = kind }
  if not run.caller then found.queue, found.workers = queue_of(run), count_all_workers(queue_of(run)) end
  if kind == 'retry' or kind == 'time' then
    found.at = run.retry_at or run.released and run.due or run.slot
  elseif kind == 'lock' or kind == 'rate' then
    found.limit = standing_of(kind, limit_name(run, kind))
    found.ahead = call('ZCOUNT', line_of(kind, limit_name(run, kind)), '-inf', '(' .. (run.ticket or 0))
  elseif kind == 'key' then
    found.behind = outlines({ run.predecessor }, 1)[1]
  elseif kind == 'turn' then
    found.behind = outlines(call('ZRANGE', P .. 'active:' .. run.schedule, 0, 0), 1)[1]
    found.ahead = call('ZCOUNT', P .. 'waiting:' .. run.schedule, '-inf', run.slot - 1)
  end
  return found
end

local found = {}
for _, id in ipairs(request.ids) do
  local run = load_run(id)
  if run and is_active(run) and run.state ~= STATE.running then found[id] = obstacle_of(run) end
end
return encode({ found = found })
