-- Notes that rows of an outbox have been delivered, or that they have been deleted.
-- Takes:   `delivered` and `deleted`, each with tokens; `kept_for`, how long the mark of a deleted row stays
-- Answers: nothing
local marks = require('outbox/marks')

return require('core/transaction')(function()
  for _, token in ipairs(request.delivered or NONE) do marks.add(token) end
  for _, token in ipairs(request.deleted or NONE) do marks.let_go(token) end
  return {}
end)
