-- Reads what an attempt has printed.
-- Takes:   run, attempt
-- Answers: the output, or false; `dropped` if some of the run's was, for want of room
local output = require('runs/output').read(request.run, request.attempt)
  or select(2, require('history/unpacking').find(request.run, true))
return encode({ output = output or false, dropped = (require('core/records').run(request.run) or NONE).output_dropped })
