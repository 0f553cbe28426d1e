-- Where an enqueued run goes: on a timer until its time, then to a line or its RQ queue.
--@include gathering
--@include staging
--@include records
--@include lines
--@include rq

local function place_run(run)
  if run.slot > now then
    set_wait(run, 'time')
    write('ZADD', P .. 'timers', run.slot, run.id)
    wake_for(run.slot)
  else
    if run.expires then call('ZADD', P .. 'timers', run.expires + 1, run.id) end
    queue_run(run)
  end
end

-- Takes a run that no worker holds out of its queue or line, and off its timer.
local function withdraw(run)
  if run.state == STATE.queued and not (run.wait or run.caller) then remove_from_queue(run) end
  if run.wait == 'time' then call('ZREM', P .. 'timers', run.id) end
  give_up_limits(run)
  if run.wait and run.wait ~= 'turn' then set_wait(run, nil) end
  run.ticket, run.since = nil, nil
end
