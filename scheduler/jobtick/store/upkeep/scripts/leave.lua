-- Says that a process has stopped on purpose.
-- Takes:   name
--@include processes

report_gone(request.name)
return '{}'
