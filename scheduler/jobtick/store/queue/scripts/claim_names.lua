-- Claims the queues that a worker serves, or fails for the first that is another prefix's. It is safe to repeat.
-- Takes:   queues
require('core/staging').go_on_when_full()
for _, queue in ipairs(request.queues) do
  local refusal = require('queue/names').claim(queue)
  if refusal then return refusal end
end
return '{}'
