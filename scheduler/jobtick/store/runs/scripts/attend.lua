-- A caller reports its attempt, or asks whether the next may start. Either renews its lease.
-- Takes:   run, holder, lease; report (see `take_report` in attempts.lua); `leaving`, why it will make no further attempt
-- Answers: as `external.attend` does, and `refused` if the report came too late; no run if it is not on record
local attempts, orphans = require('runs/attempts'), require('runs/orphans')

return require('core/transaction')(function()
  local run, report, holder = require('history/history').find(request.run), request.report, request.holder
  if report then require('runs/output').look_for_room(1) end
  require('core/staging').go_on_when_full()
  if not (run and run.caller == holder) then return { run = run } end
  if request.leaving and run.state == 'running' then run.final = request.leaving end
  local refused = nil
  if report and attempts.take_report(holder, report, attempts.finish).state == 'stale' then
    refused = (run.tries[report.attempt] or NONE).error ~= report.error or nil -- else it has been sent before
  end
  if request.leaving then
    -- It is running if the answer that started an attempt was lost.
    if run.state == 'running' then orphans.abandon(holder, { result = 'lost' }, 1) end
    if SHARED.ACTIVE[run.state] then orphans.fail_unattended(run, request.leaving) end
  end
  local reply = require('runs/external').attend(run)
  reply.refused = refused
  return reply
end)
