-- A task's failures: each enqueued run that has failed is unresolved until it, or a successor, succeeds or a person
-- dismisses it. Together they are one incident, which also counts those that the history has had to drop.
--@include staging
--@include records
--@include incidents
--@include output

local function failures_of(id)
  return P .. 'failures:' .. id
end

local function failure_details(run)
  local try = NO_POLICY
  for _, each in ipairs(run.tries) do try = each.error and each or try end
  return cause(run, { reason = run.reason or 'it is being retried', error = try.error, exit_code = try.exit_code,
    log_tail = output_tail(run) })
end

-- Brings the incident up to date. It tells of `latest`, if that is given, and else of some run that is unresolved.
local function review_failures(id, state, latest)
  save_state(id, state)
  if not (state.failures or state.dropped) then return close_incident(id, state, KIND.failed) end
  local field = KIND.failed .. ':' .. id
  local open = state.open and state.open[KIND.failed] and parse(read_field('incidents', field))
  if not latest and not (open and (load_run(open.run) or NO_POLICY).unresolved) then
    latest = load_run(call('ZREVRANGE', failures_of(id), 0, 0)[1])
  end
  local incident = latest and latest.tries and failure_details(latest) or open or {}
  incident.count, incident.dropped = (state.failures or 0) + (state.dropped or 0), state.dropped
  if not open then return open_incident(id, state, KIND.failed, incident) end
  incident.id, incident.kind, incident.schedule, incident.since = open.id, open.kind, id, open.since
  stage('incidents', field, encode(incident))
end

local function add_failure(run, state)
  if not run.unresolved then
    undo[#undo + 1] = { 'ZREM', failures_of(run.schedule), run.id }
    run.unresolved, state.failures = true, plus(state.failures, 1)
  end
  call('ZADD', failures_of(run.schedule), run.ended, run.id)
end

local function remove_failure(run, state)
  undo[#undo + 1] = { 'ZADD', failures_of(run.schedule), run.ended or now, run.id } -- a dismissal trusts this set
  call('ZREM', failures_of(run.schedule), run.id)
  run.unresolved, state.failures = nil, plus(state.failures, -1)
end

-- The mark tells the keys of these runs from those of failures that were dropped before the last dismissal.
local function count_as_dropped(run, state)
  state.dropped, state.drop_mark = plus(state.dropped, 1), state.drop_mark or run.id
end
