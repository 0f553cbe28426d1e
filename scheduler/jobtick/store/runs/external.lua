-- Moves an external run on for its caller. It fires the run's own timers too, so that it needs no ticker.
--@include staging
--@include records
--@include attempts
--@include callers
--@include endings
--@include leases
--@include lines

local function start_if_ready(run)
  if run.state == STATE.retrying and (run.retry_at or now) <= now then
    call('ZREM', P .. 'timers', run.id)
    end_backoff(run)
  end
  if run.state ~= STATE.queued then return end
  if run.expires and now > run.expires then return miss_deadline(run) end
  if run.wait == 'rate' then stir('rate', policy(run).rate_key) end
  move_lines()
  if not run.wait then start_attempt(run, run.caller, 0, request.lease) end
end

-- Answers where the run stands.
local function attend(run)
  start_if_ready(run)
  if run.state == STATE.running then
    extend_lease(run.caller, request.lease)
    end_lease(waiting_lease(run))
  else
    if is_active(run) then extend_lease(waiting_lease(run), request.lease) end
    end_lease(run.caller)
  end
  keep_receipt()
  return { run = run, last_success = state_of(run).success }
end
