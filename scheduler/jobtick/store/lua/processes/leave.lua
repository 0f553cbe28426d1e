-- Says that a process has stopped on purpose. Safe to send twice.
-- Takes:   name
--@include processes

report_gone(request.name)
return '{}'
