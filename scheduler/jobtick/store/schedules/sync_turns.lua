-- Syncs that prune one group take turns, or each would remove what the other has just created. Those that want the
-- same schedules share a turn. A sync is named 'DIGEST TOKEN'.
local sync_turns = {}

-- For how many ms of silence a sync keeps its place.
local PATIENCE = 10000

function sync_turns.key(group)
  return P .. 'syncing:' .. group
end

function sync_turns.join(group, sync)
  call('ZADD', sync_turns.key(group), now + PATIENCE, sync)
  call('ZADD', P .. 'expiring', now + PATIENCE, 'syncing ' .. group)
end

function sync_turns.leave(group, sync)
  call('ZREM', sync_turns.key(group), sync)
  if call('EXISTS', sync_turns.key(group)) == 0 then call('ZREM', P .. 'expiring', 'syncing ' .. group) end
end

-- Answers whether this sync has had its place without a break.
function sync_turns.keep(group, sync)
  if not call('ZSCORE', sync_turns.key(group), sync) then return false end
  sync_turns.join(group, sync)
  return true
end

-- Whether a sync of the request's group has had a higher generation than the request.
function sync_turns.is_outdated()
  return (tonumber(call('HGET', P .. 'generations', request.group)) or 0) > tonumber(request.generation)
end

return sync_turns
