-- Describes what runs wait for, and where locks, rates and queues stand, for those who only look.
local records, lines = require('core/records'), require('queue/lines')
local status = {}

local NAMED, workers_on = 3, {}
-- How far into a wait queue the lines are found that wait behind an agent, and how many lines a listing passes.
local MOST_AGENTS, MOST_PASSED = 100, 20000

local function limit_on(run)
  local rules = policy(run)
  if rules.rate_key and require('queue/rates').opens_at(run) > now then return 'rate' end
  return rules.lock and #require('queue/locks').holders(rules.lock) >= (rules.lock_size or DEFAULT.lock_size) and 'lock' or nil
end

-- Its `wait`, or else what holds its line back, or would if a worker came to it.
function status.wait_of(run)
  if run.state ~= 'queued' or run.wait then return run.wait end
  if paused and require('queue/pauses').holding(run) then return 'hold' end
  if not (policy(run).lock or policy(run).rate_key) then return nil end
  return lines.load(lines.name_of(run)).blocked or limit_on(run)
end

-- The count of its queue that a queued run is in: see read_snapshot.lua.
function status.counted_under(run)
  if run.wait then return not require('queue/placement').is_in_turn(run) and (run.wait == 'parent' and 'pause' or run.wait) end
  local blocked = not run.isolated and lines.load(lines.name_of(run)).blocked
  if blocked then return blocked == 'hold' and 'pause' or blocked end
  return paused and require('queue/pauses').of('queue', policy(run).queue or prefix) and 'pause' or 'worker'
end

-- A success that has no record has no policy either. Its definition has any queue that it was given.
function status.queue_of(run)
  local rules = run.policy or run.schedule and run.state == 'succeeded' and policy(records.owner(run)) or NONE
  if run.caller or rules.external or not run.rev then return nil end
  return (run.policy or string.find(rules.filled or '', 'queue', 1, true)) and rules.queue or prefix
end

function status.outlines(ids, most)
  local found = {}
  for index = 1, math.min(#ids, most) do
    local run = records.run(ids[index])
    found[#found + 1] = run and { id = run.id, name = run.schedule or run.task, state = run.state }
  end
  return found
end

function status.workers(queue)
  workers_on[queue] = workers_on[queue] or require('queue/rq_workers').count(queue)
  return workers_on[queue]
end

-- The sets of the lines that wait for it, and how many runs those have.
local function sets_of(kind, name)
  if kind == 'queue' then return { P .. 'open:' .. name }, lines.queue(name).ready or 0 end
  local limits, limit = require('queue/limits'), kind .. ' ' .. name
  local sets, runs = { limits.waiters_key(limit) }, lines.record(limit).runs or 0
  for _, each in ipairs(call('ZRANGE', sets[1], 0, MOST_AGENTS - 1)) do
    local pair = not string.find(each, '\t\t', 1, true) and string.sub(each, -1) ~= '\t' and limits.pair_of(lines.load(each))
    if pair and lines.record(pair).runs then sets[#sets + 1], runs = limits.waiters_key(pair), runs + lines.record(pair).runs end
  end
  return sets, runs
end

-- Some of the runs that wait for it, line by line, and how many there are.
function status.waiting(kind, name, offset, count)
  local sets, total = sets_of(kind, name)
  local ids = {}
  for _, set in ipairs(sets) do
    for first = 0, MOST_PASSED - 1, 100 do
      local names = #ids < count and call('ZRANGE', set, first, first + 99) or NONE
      for _, each in ipairs(names) do
        local key = P .. 'line:' .. each
        if #ids == count then break end
        for _, id in ipairs(call('ZRANGE', key, offset, offset + count - #ids - 1)) do ids[#ids + 1] = id end
        offset = offset > 0 and math.max(offset - call('ZCARD', key), 0) or 0
      end
      if #names < 100 then break end
    end
  end
  return ids, total
end

-- Runs under one name may give different sizes. This is that of the next to go, or else of one that has gone.
function status.of(kind, name, most_holders)
  local first, waiting = status.waiting(kind, name, 0, NAMED)
  local found = { kind = kind, name = name, waiting = waiting, first = status.outlines(first, NAMED), taken = 0 }
  local head, holders = records.run(first[1]), NONE
  if kind == 'queue' then
    found.size = status.workers(name)
  elseif kind == 'lock' then
    holders = require('queue/locks').holders(name)
    found.taken, found.size = #holders, policy(head or records.run(holders[1]) or NONE).lock_size or DEFAULT.lock_size
  else
    local rate, rules = require('queue/rates').load(name), policy(head or NONE)
    found.size, found.span = rules.rate or rate.most, rules.rate_span or rate.span
    found.held_until = rate.hold > now and rate.hold or nil
    found.opens = rules.rate and require('queue/rates').opens_at(head)
  end
  found.holders = status.outlines(holders, most_holders or NAMED)
  return found
end

return status
