-- A worker says what its tasks declare, and takes one step in bringing schedules and waiting runs up to date.
-- Takes:   declarations, an entry for each name; the worker's name; `starting`, the first time. With none
--          of these it only takes the step
-- Answers: whether `more` steps are to be taken
return require('core/transaction')(function()
  require('core/staging').go_on_when_full()
  if request.worker then require('declarations/publishing')(request.declarations, request) end
  return { more = require('declarations/updating').step() }
end)
