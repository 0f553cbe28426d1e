-- What has been removed on purpose lately, so that no ticker's copy brings it back. `removals` has each id by the time of
-- its removal, and a tab and a group's name by the end of that group's latest prune.
local staging = require('core/staging')
local removals, any = {}, nil

local KEY = P .. 'removals'

function removals.note(id, time)
  staging.after_commit('ZADD', KEY, 'GT', time, id)
end

function removals.time_of(id)
  if any == nil then any = call('EXISTS', KEY) == 1 end
  return any and tonumber(call('ZSCORE', KEY, id)) or nil
end

function removals.note_prune(group)
  call('ZADD', KEY, 'GT', now, '\t' .. group)
end

function removals.pruned_at(group)
  return removals.time_of('\t' .. group)
end

return removals
