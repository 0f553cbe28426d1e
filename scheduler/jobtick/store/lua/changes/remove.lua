-- Removes a schedule, or else the history of the runs enqueued for a task of that name. Safe to send twice.
-- Takes:   id; group, to remove it only if it belongs there; `going_on`, after an answer of `more`
-- Answers: whether it existed, and whether there is more to clear
--@include removal

local id = request.id
local existed = call('HEXISTS', P .. 'definitions', id) == 1 or call('ZSCORE', P .. 'due', id) ~= false
if request.group and call('SISMEMBER', P .. 'group:' .. request.group, id) == 0 and not request.going_on then
  return answer({ existed = false })
end
if existed and request.going_on then return answer({ existed = false }) end -- it has been made again
if request.group then call('SREM', P .. 'group:' .. request.group, id) end

if not existed and not load_state(id) then
  id = enqueued(id)
  if request.group or not load_state(id) then return answer({ existed = false }) end
  existed = not load_state(id).removed
end
return answer({ existed = existed, more = remove(id, true) })
