-- Says that a process has stopped on purpose.
-- Takes:   name
require('upkeep/processes').report_gone(request.name)
return '{}'
