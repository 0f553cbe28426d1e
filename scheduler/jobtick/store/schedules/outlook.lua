-- Tells the schedules that may start a run before their time in the due set: an external one is there by its deadline,
-- a pause may end, and so may an override.
return function(id)
  local text = call('HGET', P .. 'states', id) or ''
  return string.find(text, '"external":', 1, true) or string.find(text, '"ends":', 1, true)
end
