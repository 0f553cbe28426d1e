-- Who has a lock's permits. A permit belongs to a running attempt, or is on offer to a run in its RQ queue.
-- `aside` names runs that had reached the head of the lock's line, and left it to wait for their rate. They hold
-- nothing. While they stand for the others under that rate, those stay in the lock's line: else a long backlog
-- under both limits would move from one line to the other and back, all the time.
--@include staging
--@include records

local locks = {}

local function load_lock(name)
  if not locks[name] then
    local lock = { name = name, holders = {}, aside = {} }
    for mark, id in string.gmatch(read_field('locks', name) or '', '(~?)(%S+)') do
      table.insert(mark == '' and lock.holders or lock.aside, id)
    end
    locks[name] = lock
  end
  return locks[name]
end

local function save_lock(lock)
  local text = table.concat(lock.holders, ' ')
  if lock.aside[1] then text = text .. ' ~' .. table.concat(lock.aside, ' ~') end
  stage('locks', lock.name, text ~= '' and text)
end

local function place_among(ids, id)
  for place = 1, #ids do
    if ids[place] == id then return place end
  end
end

local function take_permit(run)
  local lock = load_lock(policy(run).lock)
  if place_among(lock.holders, run.id) then return end
  table.insert(lock.holders, run.id)
  save_lock(lock)
end

-- Answers whether the lock had the run, as a holder or aside.
local function leave_lock(name, id)
  local lock = load_lock(name)
  for _, ids in ipairs({ lock.holders, lock.aside }) do
    local place = place_among(ids, id)
    if place then
      table.remove(ids, place)
      save_lock(lock)
      return true
    end
  end
end

-- A holder whose record is lost comes to be the oldest in time, so only that one need be checked.
local function has_free_permit(run)
  local lock = load_lock(policy(run).lock)
  while #lock.holders >= (policy(run).lock_size or DEFAULT.lock_size) do
    local oldest = load_run(lock.holders[1])
    if oldest and (oldest.state == STATE.running or (oldest.state == STATE.queued and not oldest.wait)) then return false end
    leave_lock(lock.name, lock.holders[1])
  end
  return true
end

local function step_aside(run)
  local lock = load_lock(policy(run).lock)
  table.insert(lock.aside, run.id)
  save_lock(lock)
end

-- Whether as many runs under this one's rate are aside as could take the lock at once.
local function is_stood_for(run)
  local lock = load_lock(policy(run).lock)
  while #lock.aside >= (policy(run).lock_size or DEFAULT.lock_size) do
    local latest = load_run(lock.aside[#lock.aside])
    if latest and latest.wait == 'rate' then return policy(latest).rate_key == policy(run).rate_key end
    leave_lock(lock.name, lock.aside[#lock.aside])
  end
  return false
end
