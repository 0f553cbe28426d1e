-- Stores the positional parameters of tasks that take a secret, for the processes that show their arguments.
-- They are true whatever becomes of the script, so they need no staging.
return function(parameters)
  for task, text in pairs(parameters) do
    if call('HGET', P .. 'parameters', task) ~= text then call('HSET', P .. 'parameters', task, text) end
  end
end
