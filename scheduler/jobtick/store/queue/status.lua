-- Describes where locks, rates and queues stand, for those who only look.
--@include records
--@include locks
--@include rates
--@include rq
--@include rq_workers

local NAMED, workers_on = 3, {}

local function outlines(ids, most)
  local found = {}
  for index = 1, math.min(#ids, most) do
    local run = load_run(ids[index])
    found[#found + 1] = run and { id = run.id, schedule = run.schedule, state = run.state }
  end
  return found
end

local function count_all_workers(queue)
  if not workers_on[queue] then
    local stock, ours = count_workers(queue)
    workers_on[queue] = stock + ours
  end
  return workers_on[queue]
end

local function place_of(kind, name)
  return kind == 'queue' and P .. 'queued:' .. name or line_of(kind, name)
end

-- Runs under one name may give different sizes. This is that of the next to go, or else of one that has gone.
local function standing_of(kind, name, most_holders)
  local first = call('ZRANGE', place_of(kind, name), 0, NAMED - 1)
  local found = { kind = kind, name = name, waiting = call('ZCARD', place_of(kind, name)), first = outlines(first, NAMED) }
  local head, holders = load_run(first[1]), {}
  if kind == 'queue' then
    found.size, found.taken = count_all_workers(name), 0
  elseif kind == 'lock' then
    holders = load_lock(name).holders
    found.taken, found.size = #holders, policy(head or load_run(holders[1]) or NO_POLICY).lock_size or DEFAULT.lock_size
  else
    holders = call('ZRANGE', promises_of(name), 0, (most_holders or NAMED) - 1)
    local rate, rules = load_rate(name), policy(head or load_run(holders[1]) or NO_POLICY)
    found.taken, found.size, found.span = call('ZCARD', promises_of(name)), rules.rate or rate.most, rules.rate_span or rate.span
    found.held_until = rate.hold > now and rate.hold or nil
    found.opens = head and policy(head).rate and rate_opens_at(head, found.taken) or nil
  end
  found.holders = outlines(holders, most_holders or NAMED)
  return found
end
