-- The lines in which runs wait for a lock or a rate, outside the RQ queue. A run keeps one ticket until its attempt
-- ends, so it has the same place in either line. All of its limits are checked before it takes any.
-- A limit is named 'lock NAME' or 'rate KEY'.
--@include staging
--@include records
--@include locks
--@include rates
--@include rq

-- Limits whose lines may now be able to move.
local stirred, line_steps = {}, 0

local function stir(kind, name)
  local limit = kind .. ' ' .. name
  if not stirred[limit] then stirred[limit], stirred[#stirred + 1] = true, limit end
end

local function anyone_ahead(run, kind)
  return call('ZCOUNT', line_of(kind, limit_name(run, kind)), '-inf', run.ticket and '(' .. run.ticket or '+inf') > 0
end

local function rate_allows(run)
  local key = policy(run).rate_key
  if not key then return true end
  local promised = call('ZSCORE', promises_of(key), run.id)
  if not promised and anyone_ahead(run, 'rate') then return false end
  local opens = rate_opens_at(run, promised and 0 or call('ZCARD', promises_of(key)))
  return opens and opens <= now
end

local function lock_allows(run)
  local lock = policy(run).lock and load_lock(policy(run).lock)
  if not lock or place_among(lock.holders, run.id) then return true end
  return has_free_permit(run) and (lock.aside[1] or not anyone_ahead(run, 'lock'))
end

local function obstacle(run)
  return not rate_allows(run) and 'rate' or not lock_allows(run) and 'lock'
end

-- Gives up its place in line, its permit and the start that it was promised.
local function give_up_limits(run)
  local lock, key = policy(run).lock, policy(run).rate_key
  if run.wait == 'lock' or run.wait == 'rate' then
    call('ZREM', line_of(run.wait, limit_name(run, run.wait)), run.id)
    stir(run.wait, limit_name(run, run.wait))
  end
  if lock and leave_lock(lock, run.id) then stir('lock', lock) end
  if key and call('ZREM', promises_of(key), run.id) == 1 then stir('rate', key) end
end

local function give_ticket(run)
  run.ticket = run.ticket or call('HINCRBY', P .. 'meta', 'tickets', 1)
end

local function wait_in_line(run, kind)
  give_up_limits(run)
  give_ticket(run)
  if policy(run).rate_key then run.since = run.since or now end
  set_wait(run, kind)
  call('ZADD', line_of(kind, limit_name(run, kind)), run.ticket, run.id)
  stir(kind, limit_name(run, kind))
end

-- For a run that format 1 left waiting for a lock, with no ticket, and that no count includes.
local function enter_line_anew(run)
  give_ticket(run)
  count_wait(run, 1)
  save_run(run)
  call('ZADD', line_of('lock', policy(run).lock), run.ticket, run.id)
end

local function check_soon(kind, name)
  call('ZADD', P .. 'offers', 'NX', now + 1000, kind .. ' ' .. name)
end

-- Sends the run to its RQ queue with what it needs set apart for it, so that no newer run can get in ahead.
-- Nothing is set apart on the queue `unserved`, which has no worker.
local function make_offer(run, unserved)
  local rules, served = policy(run), run.caller or queue_of(run) ~= unserved
  give_up_limits(run)
  give_ticket(run)
  if run.since then run.due, run.since = (run.due or run.slot) + now - run.since, nil end
  if served and rules.lock then
    check_soon('lock', rules.lock)
    take_permit(run)
  end
  if served and rules.rate_key then
    check_soon('rate', rules.rate_key)
    call('ZADD', promises_of(rules.rate_key), run.ticket, run.id)
  end
  -- From the front, the runs of one long line could keep every worker to themselves. A single permit cannot.
  push_to_queue(run, served and not (rules.lock_size or rules.rate_key))
end

-- Runs that would only be turned away never enter the RQ queue.
local function send_through_limits(run)
  local kind = obstacle(run)
  if kind then wait_in_line(run, kind) else make_offer(run) end
end

-- How a run becomes ready. One whose only limit is a single permit finds out about that when a worker takes it.
local function queue_run(run, to_front)
  if policy(run).lock_size or policy(run).rate_key then send_through_limits(run) else push_to_queue(run, to_front) end
end

-- For a run that a worker has taken. Answers whether its attempt may start.
local function pass_limits(run)
  local kind, rules = obstacle(run), policy(run)
  if kind then
    wait_in_line(run, kind)
    return false
  end
  if rules.lock then take_permit(run) end
  if rules.rate_key then
    count_start(run)
    if call('ZREM', promises_of(rules.rate_key), run.id) == 1 then stir('rate', rules.rate_key) end
  end
  return true
end

local function advance_at(time, limit)
  if call('ZADD', P .. 'timers', 'CH', time, limit) == 1 then wake_for(time) end
end

-- Deals with the run that waits for a rate at the head of its line. Answers whether the line has moved.
local function step_rate(run, unserved)
  local key = policy(run).rate_key
  local opens = rate_opens_at(run, call('ZCARD', promises_of(key)))
  if not opens or opens > now then
    if opens then advance_at(opens, 'rate ' .. key) else check_soon('rate', key) end
    return false
  end
  if lock_allows(run) then make_offer(run, unserved) else wait_in_line(run, 'lock') end
  return true
end

-- The same for a lock. A second answer says that the run stays, but that one behind it could go.
local function step_lock(run, unserved)
  if not has_free_permit(run) then return false end
  if rate_allows(run) then
    make_offer(run, unserved)
  elseif is_stood_for(run) then
    check_soon('lock', policy(run).lock)
    return false, true
  else
    wait_in_line(run, 'rate')
    step_aside(run)
  end
  return true
end

-- With `thorough`, it looks past runs that stay in a lock's line only for want of their rate.
local function advance_line(limit, unserved, thorough)
  local kind, name = string.match(limit, '^(%a+) (.*)$')
  local line, passed = line_of(kind, name), 0
  while true do
    local id = call('ZRANGE', line, passed, passed)[1]
    if not id then return end
    if line_steps >= SHARED.LINE_STEPS then return passed == 0 and advance_at(now, limit) end
    line_steps = line_steps + 1
    local run = load_run(id)
    if run and run.wait == kind and limit_name(run, kind) == name then
      local moved, may_pass = (kind == 'lock' and step_lock or step_rate)(run, unserved)
      if not (moved or (may_pass and thorough)) then return end
      if not moved then passed = passed + 1 end
    else
      call('ZREM', line, id)
    end
  end
end

local function advance_lines()
  while stirred[1] do
    local limit = table.remove(stirred, 1)
    advance_line(limit)
    stirred[limit] = nil
  end
end

-- Answers whether any line was looked at.
local function move_lines()
  if not stirred[1] then return false end
  advance_lines()
  return true
end
before_commit = move_lines
