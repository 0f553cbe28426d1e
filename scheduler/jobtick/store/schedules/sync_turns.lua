-- Syncs that prune one group take turns, or each would remove what the other has just created. Those that want the
-- same schedules share a turn. A sync is named 'DIGEST TOKEN', and loses its place after SYNC_TURN ms of silence.

local function syncs_of(group)
  return P .. 'syncing:' .. group
end

local function join_sync_turn(group, sync)
  call('ZADD', syncs_of(group), now + SHARED.SYNC_TURN, sync)
  call('PEXPIRE', syncs_of(group), SHARED.SYNC_TURN)
end

-- Answers whether this sync has had its place without a break.
local function keep_sync_turn(group, sync)
  if not call('ZSCORE', syncs_of(group), sync) then return false end
  join_sync_turn(group, sync)
  return true
end

-- Whether a sync of the request's group has had a higher generation than the request. With none, it never is.
local function is_outdated()
  return request.generation ~= nil
    and (tonumber(call('HGET', P .. 'generations', request.group)) or 0) > tonumber(request.generation)
end
