-- Claims the name of the queue of a run or a definition, as names.lua does, unless that queue is in use and so has been
-- claimed. What is read here is not read again.
local known = require('core/staging').known

return function(record)
  local queue, queues = policy(record).queue or prefix, known.queues or {}
  known.queues = queues
  if queues[queue] ~= nil or policy(record).external then return end
  queues[queue] = call('HGET', P .. 'queues', queue)
  if not queues[queue] then return require('queue/names').claim(queue) end
end
