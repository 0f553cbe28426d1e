-- The wait queues of locks and rates, which are outside the RQ queue. A run keeps one position until its attempt
-- ends, so it has the same place in either. All of its limits are checked before it takes any.
-- A limit's kind is 'lock' or 'rate', and the limit is named 'lock NAME' or 'rate KEY'.
local staging, records, placement = require('core/staging'), require('core/records'), require('queue/placement')
local locks, rates = require('queue/locks'), require('queue/rates')
local limits = {}

-- How many waiting runs one script deals with.
local MOST_STEPS = 200
local to_recheck, steps = {}, 0

function limits.name_of(run, kind)
  return policy(run)[kind == 'lock' and 'lock' or 'rate_key']
end

function limits.waiters_key(kind, name)
  return P .. 'waiters:' .. kind .. ':' .. name
end

-- For a limit whose wait queue may now be able to move.
function limits.recheck(kind, name)
  local limit = kind .. ' ' .. name
  if not to_recheck[limit] then to_recheck[limit], to_recheck[#to_recheck + 1] = true, limit end
  staging.before_commit(limits.move_on)
end

-- Has a sweep see that the runs with a reservation have a worker.
function limits.check_soon(kind, name)
  call('ZADD', P .. 'reservations', 'NX', now + 1000, kind .. ' ' .. name)
end

local function anyone_ahead(run, kind)
  local key = limits.waiters_key(kind, limits.name_of(run, kind))
  return call('ZCOUNT', key, '-inf', run.position and '(' .. run.position or '+inf') > 0
end

local function rate_allows(run)
  local key = policy(run).rate_key
  if not key then return true end
  local reserved = call('ZSCORE', rates.reserved_key(key), run.id)
  if not reserved and anyone_ahead(run, 'rate') then return false end
  local opens = rates.opens_at(run, reserved and 0 or call('ZCARD', rates.reserved_key(key)))
  return opens and opens <= now
end

local function lock_allows(run)
  if not policy(run).lock or locks.has_permit(run) then return true end
  return locks.has_free_permit(run) and (locks.load(policy(run).lock).aside[1] or not anyone_ahead(run, 'lock'))
end

local function obstacle(run)
  return not rate_allows(run) and 'rate' or not lock_allows(run) and 'lock'
end

-- Gives up a run's permit and its reserved start, and lets those behind it move.
function limits.release(run)
  local lock, key = policy(run).lock, policy(run).rate_key
  if run.wait == 'lock' or run.wait == 'rate' then limits.recheck(run.wait, limits.name_of(run, run.wait)) end
  if lock and locks.leave(lock, run.id) then limits.recheck('lock', lock) end
  if key and call('ZREM', rates.reserved_key(key), run.id) == 1 then limits.recheck('rate', key) end
end

-- For a run that is cancelled or retried by hand.
function limits.lift_hold(run)
  if policy(run).rate_key and rates.lift_hold(run) then limits.recheck('rate', policy(run).rate_key) end
end

local function leave_with_position(run)
  limits.release(run)
  placement.leave(run)
  run.position = run.position or call('HINCRBY', P .. 'meta', 'positions', 1)
end

local function wait_for(run, kind)
  leave_with_position(run)
  if policy(run).rate_key then run.since = run.since or now end
  placement.enter(run, 'queued', kind)
  limits.recheck(kind, limits.name_of(run, kind))
end

-- Sends the run to its RQ queue with what it needs reserved, so that no newer run can get in ahead.
-- Nothing is reserved on the queue `unserved`, which has no worker.
local function reserve(run, unserved)
  local rules = policy(run)
  local served = run.caller or (rules.queue or prefix) ~= unserved
  leave_with_position(run)
  if run.since then run.due, run.since = (run.due or run.slot) + now - run.since, nil end
  if served and rules.lock then
    limits.check_soon('lock', rules.lock)
    locks.take_permit(run)
  end
  if served and rules.rate_key then
    limits.check_soon('rate', rules.rate_key)
    call('ZADD', rates.reserved_key(rules.rate_key), run.position, run.id)
  end
  -- From the front, the runs of one long wait queue could keep every worker to themselves. A single permit cannot.
  placement.enter(run, 'queued', nil, served and not (rules.lock_size or rules.rate_key))
end

function limits.send(run)
  local kind = obstacle(run)
  if kind then wait_for(run, kind) else reserve(run) end
end

-- For a run that a worker has taken. Answers whether its attempt may start.
function limits.acquire(run)
  local kind, rules = obstacle(run), policy(run)
  if kind then
    placement.leave(run, true)
    wait_for(run, kind)
    return false
  end
  if rules.lock then locks.take_permit(run) end
  if rules.rate_key then
    rates.count_start(run)
    if call('ZREM', rates.reserved_key(rules.rate_key), run.id) == 1 then limits.recheck('rate', rules.rate_key) end
  end
  return true
end

local function advance_at(time, limit)
  if call('ZADD', P .. 'timers', 'CH', time, limit) == 1 then require('queue/timers').wake_for(time) end
end

-- Deals with the first run that waits for a rate. Answers whether it has moved.
local function step_rate(run, unserved)
  local key = policy(run).rate_key
  local opens = rates.opens_at(run, call('ZCARD', rates.reserved_key(key)))
  if not opens or opens > now then
    if opens then advance_at(opens, 'rate ' .. key) else limits.check_soon('rate', key) end
    return false
  end
  if lock_allows(run) then reserve(run, unserved) else wait_for(run, 'lock') end
  return true
end

-- The same for a lock. A second answer says that the run stays, but that one behind it could go.
local function step_lock(run, unserved)
  if not locks.has_free_permit(run) then return false end
  if rate_allows(run) then
    reserve(run, unserved)
  elseif locks.is_stood_for(run) then
    limits.check_soon('lock', policy(run).lock)
    return false, true
  else
    wait_for(run, 'rate')
    locks.step_aside(run)
  end
  return true
end

-- With `thorough`, it looks past runs that wait for a lock only for want of their rate.
function limits.advance(limit, unserved, thorough)
  local kind, name = string.match(limit, '^(%a+) (.*)$')
  local key, passed = limits.waiters_key(kind, name), 0
  while true do
    local id = call('ZRANGE', key, passed, passed)[1]
    if not id then return end
    if steps >= MOST_STEPS then return passed == 0 and advance_at(now, limit) end
    steps = steps + 1
    local run = records.run(id)
    if run and run.wait == kind and limits.name_of(run, kind) == name then
      local moved, may_pass = (kind == 'lock' and step_lock or step_rate)(run, unserved)
      if not (moved or (may_pass and thorough)) then return end
      if not moved then passed = passed + 1 end
    else
      call('ZREM', key, id)
    end
  end
end

-- Advances each limit that is to be rechecked. It is also done before the commit.
function limits.move_on()
  while to_recheck[1] do
    local limit = table.remove(to_recheck, 1)
    limits.advance(limit)
    to_recheck[limit] = nil
  end
end

return limits
