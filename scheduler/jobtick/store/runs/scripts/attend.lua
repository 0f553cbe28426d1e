-- A caller reports its attempt, or asks whether the next may start. Either renews its lease.
-- Takes:   run, holder, lease; report (see `take_report` in attempts.lua); `leaving`, why it will make no further attempt
-- Answers: as `attend` does, and `refused` if the report came too late; no run if it is not on record
--@include transaction
--@include staging
--@include records
--@include attempts
--@include attending
--@include output

return transact(function()
  local run, report, holder = load_run(request.run), request.report, request.holder
  if report then look_for_room(1) end
  go_on_when_full()
  if not (run and run.caller == holder) then return { run = run } end
  if request.leaving and run.state == STATE.running then run.final = request.leaving end
  local refused = nil
  if report and take_report(holder, report, end_attempt).state == 'stale' then
    refused = (run.tries[report.attempt] or NO_POLICY).error ~= report.error or nil -- else it has been sent before
  end
  if request.leaving then
    -- It is running if the answer that started an attempt was lost.
    if run.state == STATE.running then abandon(holder, { result = 'lost' }, 1) end
    if is_active(run) then fail_unattended(run, request.leaving) end
  end
  local reply = attend(run)
  reply.refused = refused
  return reply
end)
