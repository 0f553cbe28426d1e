-- Who has a lock's permits. A permit belongs to a running attempt, or is reserved for a run in its RQ queue.
-- `aside` names runs that had reached the head of the lock's wait queue, and left it to wait for their rate. They hold
-- nothing. While they stand for the others under that rate, those go on waiting for the lock: else a long backlog
-- under both limits would move from one wait queue to the other and back, all the time.
local staging, records = require('core/staging'), require('core/records')
local locks, loaded = {}, {}

function locks.load(name)
  if not loaded[name] then
    local lock = { name = name, holders = {}, aside = {} }
    for mark, id in string.gmatch(staging.get('locks', name) or '', '(~?)(%S+)') do
      table.insert(mark == '' and lock.holders or lock.aside, id)
    end
    loaded[name] = lock
  end
  return loaded[name]
end

local function save(lock)
  local text = table.concat(lock.holders, ' ')
  if lock.aside[1] then text = text .. ' ~' .. table.concat(lock.aside, ' ~') end
  staging.set('locks', lock.name, text ~= '' and text)
end

local function place_among(ids, id)
  for place = 1, #ids do
    if ids[place] == id then return place end
  end
end

function locks.has_permit(run)
  return place_among(locks.load(policy(run).lock).holders, run.id)
end

function locks.take_permit(run)
  if locks.has_permit(run) then return end
  local lock = locks.load(policy(run).lock)
  table.insert(lock.holders, run.id)
  save(lock)
end

-- Answers whether the lock had the run, as a holder or aside.
function locks.leave(name, id)
  local lock = locks.load(name)
  for _, ids in ipairs({ lock.holders, lock.aside }) do
    local place = place_among(ids, id)
    if place then
      table.remove(ids, place)
      save(lock)
      return true
    end
  end
end

-- A holder whose record is lost comes to be the oldest in time, so only that one need be checked.
function locks.has_free_permit(run)
  local lock = locks.load(policy(run).lock)
  while #lock.holders >= (policy(run).lock_size or DEFAULT.lock_size) do
    local oldest = records.run(lock.holders[1])
    if oldest and (oldest.state == 'running' or (oldest.state == 'queued' and not oldest.wait)) then return false end
    locks.leave(lock.name, lock.holders[1])
  end
  return true
end

function locks.step_aside(run)
  local lock = locks.load(policy(run).lock)
  table.insert(lock.aside, run.id)
  save(lock)
end

-- Whether as many runs under this one's rate are aside as could take the lock at once.
function locks.is_stood_for(run)
  local lock = locks.load(policy(run).lock)
  while #lock.aside >= (policy(run).lock_size or DEFAULT.lock_size) do
    local latest = records.run(lock.aside[#lock.aside])
    if latest and latest.wait == 'rate' then return policy(latest).rate_key == policy(run).rate_key end
    locks.leave(lock.name, lock.aside[#lock.aside])
  end
  return false
end

return locks
