-- Small things that Redis's commands leave to a script.
local commands = {}

-- Lua can pass only so many words at once.
function commands.in_batches(command, key, words)
  for first = 1, #words, 2000 do call(command, key, unpack(words, first, math.min(first + 1999, #words))) end
end

function commands.error_text(fault)
  return type(fault) == 'table' and fault.err or tostring(fault)
end

-- What Redis says if it takes no write that adds data, or nil. Once a script has written, a full server takes any.
function commands.refusal_to_write()
  local ok, fault = pcall(call, 'ZADD', P .. 'never', 'XX', 0, '')
  if not ok then return commands.error_text(fault) end
end

return commands
