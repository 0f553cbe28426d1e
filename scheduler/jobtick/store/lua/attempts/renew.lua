-- A supervisor's heartbeat: renews its children's leases and stores their output so far. Safe to send twice.
-- Takes:   process, queues, lease; holders (name, host, pid; `output`, the place of a raw text, with the run
--          and attempt that it belongs to)
-- Answers: for each holder that has a run: its id and attempt, and `stop`, the reason, if it is to be stopped
--@include attempts
--@include processes
--@include full

go_on_when_full()
local holding = {}
if request.process then report_alive(request.process) end

for _, holder in ipairs(request.holders) do
  local run, _, job = held_by(holder.name)
  if run or job then call('ZADD', P .. 'leases', now + request.lease, holder.name) end
  if run then
    holding[holder.name] = { run = run.id, attempt = #run.tries, stop = run.stop }
    if holder.output and holder.run == run.id and holder.attempt == #run.tries then
      save_output(run, ARGV[3 + holder.output])
    end
  end
  if request.process then register_worker(holder.name, holder, run or job) end
end

return answer({ holding = holding })
