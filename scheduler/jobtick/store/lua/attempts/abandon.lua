-- Ends whatever a worker process had, once its supervisor has seen it end.
-- Takes:   holder, queues, outcome, and the output as a raw text
-- Answers: the run, if it had one
--@include transaction
--@include attempts
--@include rq_workers

return transact(function()
  unregister_worker('rq:worker:' .. request.holder, request.queues)
  return { run = abandon(request.holder, request.outcome, raw_text(1)) }
end)
