-- A supervisor's heartbeat: renews its children's leases and stores their output so far.
-- Takes:   process, lease; holders (name, pid; `output`, the place of a raw text, with the run and attempt that
--          it belongs to)
-- Answers: for each holder that has a run: its id and attempt, and `stop`, the reason, if it is to be stopped
--@include transaction
--@include staging
--@include leases
--@include output
--@include processes
--@include rq_workers

return transact(function()
  go_on_when_full()
  local holding = {}
  if request.process then report_alive(request.process) end

  for _, holder in ipairs(request.holders) do
    local run, _, job = work_of(holder.name)
    if run or job then extend_lease(holder.name, request.lease) end
    if run then
      holding[holder.name] = { run = run.id, attempt = #run.tries, stop = run.stop }
      if holder.output and holder.run == run.id and holder.attempt == #run.tries then
        save_output(run, raw_text(holder.output))
      end
    end
    if request.process then register_worker(holder, request.process, run or job) end
  end
  return { holding = holding }
end)
