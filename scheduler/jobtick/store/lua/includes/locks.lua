-- Locks shared between schedules. A run that finds its lock taken leaves the RQ queue and waits in line.
-- A lock belongs to a running attempt, or is on offer to a queued run that was first in line.
--@include staging
--@include records
--@include rq

local function line_of(lock)
  return P .. 'lock:' .. lock
end

local function lock_owner(lock)
  local owner = load_run(read_field('locks', lock))
  if owner and (owner.state == STATE.running or owner.state == STATE.queued) then return owner end
end

local function acquire_lock(run)
  local lock = policy(run).lock
  local owner = lock_owner(lock)
  if owner and owner ~= run then
    run.wait = 'lock'
    save_run(run)
    call('RPUSH', line_of(lock), run.id)
    return false
  end
  stage('locks', lock, run.id)
  return true
end

-- The lock passes straight to the first in line, so that no newer run can get in ahead of it. The ticker's sweep
-- checks each offer, and names as `unserved` a queue that has no worker: there the heir goes to the back.
local function pass_lock(lock, unserved)
  while true do
    local id = call('LPOP', line_of(lock))
    if not id then return stage('locks', lock, false) end
    local heir = load_run(id)
    if heir and heir.wait == 'lock' then
      stage('locks', lock, id)
      call('ZADD', P .. 'offers', now + 1000, lock)
      push_to_queue(heir, queue_of(heir) ~= unserved)
      return heir
    end
  end
end

local function release_lock(run)
  local lock = policy(run).lock
  if lock and read_field('locks', lock) == run.id then pass_lock(lock) end
end
