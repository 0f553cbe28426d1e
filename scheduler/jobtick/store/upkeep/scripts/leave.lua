-- Says that a process has stopped on purpose.
-- Takes:   name
local process = parse(call('HGET', P .. 'processes', request.name))
if process then require('losses/marks').drop(process) end
require('upkeep/processes').report_gone(request.name)
return '{}'
