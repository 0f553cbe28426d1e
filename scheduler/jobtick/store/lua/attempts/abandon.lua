-- Ends whatever a worker process had, once its supervisor has seen it end. Safe to send twice.
-- Takes:   holder, queues, outcome, and the output as a raw text
-- Answers: the run, if it had one
--@include attempts

local run = abandon(request.holder, request.outcome, ARGV[4])
unregister_worker(request.holder, request.queues)
return answer({ run = run })
