-- Locks shared between schedules. A run that finds its lock taken leaves the RQ queue and waits in line.
--@include rq

local function acquire_lock(run)
  local lock = policy(run).lock
  if not lock then return true end
  local owner = load_run(call('HGET', P .. 'locks', lock) or '')
  if owner and owner ~= run then
    run.wait = 'lock'
    call('RPUSH', P .. 'lock:' .. lock, run.id)
    save_run(run)
    return false
  end
  call('HSET', P .. 'locks', lock, run.id)
  return true
end

-- The lock passes straight to the first in line, so that no newer run can get in ahead of it.
local function release_lock(run)
  local lock = policy(run).lock
  if not lock or call('HGET', P .. 'locks', lock) ~= run.id then return end
  while true do
    local id = call('LPOP', P .. 'lock:' .. lock)
    if not id then return call('HDEL', P .. 'locks', lock) end
    local heir = load_run(id)
    if heir and heir.wait == 'lock' then
      call('HSET', P .. 'locks', lock, id)
      return push(heir, true)
    end
  end
end
