-- From format 2 to format 3. It converts the records, and upkeep/repair.lua builds the new indexes from them.
-- In format 2 a task was kept as a schedule whose id was a tab and its name. A history was a list for each ending,
-- and a sorted set, a shelf, for each pool of runs that were kept by age.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local history, format_1 = require('history/history'), require('migrations/format_1')
local format_2 = {}

local function task_in(id)
  return string.match(id, '^\t(.*)$')
end

-- For the JSON text of a run or an incident. Quotes inside JSON text are escaped, so no user's text can match.
function format_2.with_owner(text)
  return (string.gsub(text, '"schedule":"\\t', '"task":"'))
end

-- Format 1 counted endings with no hour, so earlier hours than its upgrade have no counts.
local function count_totals_in_hour_0(stats)
  local first, older = math.floor(now / 3600000), false
  for field, count in pairs(stats) do
    first = math.min(first, tonumber(string.match(field, '^runs:%a+:(%d+)$')) or first)
    if string.find(field, '^runs:%a+$') then
      older = true
      staging.set('stats', field, false)
      staging.set('stats', field .. ':0', count + (stats[field .. ':0'] or 0))
    end
  end
  if older then staging.set('stats', 'first_hour', first) end
end

-- Workers' additions to the statistics waited in a list.
function format_2.convert_counters(place)
  local stored, stats = call('HGETALL', P .. 'stats'), {}
  for index = 1, #stored, 2 do stats[stored[index]] = tonumber(stored[index + 1]) end
  for _, entry in ipairs(call('LRANGE', P .. 'unsummed', 0, -1)) do
    for field, amount in string.gmatch(entry, '(%S+) (%S+)') do
      stats[field] = (stats[field] or 0) + amount
      staging.set('stats', field, string.format('%d', stats[field]))
    end
  end
  count_totals_in_hour_0(stats)
  place.at, place.tickets = now, tonumber(staging.get('meta', 'tickets')) or 0
  staging.set('meta', 'tickets', false)
end

function format_2.delete_shared_keys()
  call('DEL', P .. 'unsummed', P .. 'offers', P .. 'littered', P .. 'failing', P .. 'tasks')
  for _, ending in ipairs(SHARED.ENDINGS) do call('DEL', P .. 'latest:' .. ending) end
end

-- Some spellings of a timing had another meaning.
function format_2.ask_of_definition(_, text)
  local timing = string.match(text, '^[^\n]*')
  if string.find(timing, '"days_off":', 1, true) or string.find(timing, 'BYWEEKNO', 1, true) then return timing end
end

function format_2.set_definition(hash)
  return function(field, text, timing)
    if timing then staging.set(hash, field, timing .. (string.match(text, '\n.*') or '')) end
  end
end

local function delete_history(id, state)
  for _, ending in ipairs(SHARED.ENDINGS) do call('DEL', P .. ending .. ':' .. id) end
  for shelf in pairs(state.shelves or NONE) do call('DEL', P .. 'shelf:' .. shelf .. ':' .. id) end
  if state.shelves then call('ZREM', P .. 'expiring', 'shelves ' .. id) end
  state.shelves = nil
end

local function move_field(hash, old, new, convert)
  local text = staging.get(hash, old)
  staging.set(hash, old, false)
  if text then staging.set(hash, new, convert and convert(text) or text) end
end

function format_2.move_task(id, text)
  local name = task_in(id)
  if not name then return end
  local task = parse(text) or { rev = 0, created = now }
  task.task, task.removed, task.policy, task.fresh, task.succeeded_last = name, nil, nil, nil, nil
  delete_history(id, task)
  call('DEL', P .. 'active:' .. id, P .. 'failures:' .. id, P .. 'printed:' .. id)
  call('ZREM', P .. 'forget', id)
  call('ZADD', P .. 'tasks', 0, name)
  for _, kind in ipairs(require('alert_kinds').OF_RUNS) do
    move_field('incidents', kind .. ':' .. id, records.name(task, kind), format_2.with_owner)
  end
  move_field('results', 'last ' .. id, 'task:last ' .. name)
  staging.set('states', id, false)
  records.save_owner(task)
end

-- A line had no lateness. That needs the slot's jitter, which is worked out from the definition that it ran with.
function format_2.ask_of_pack(_, text)
  local state, timings, revs = records.schedule(string.match(text, '^[^\n]*')), {}, {}
  for slot, rev in string.gmatch(state and text or '', '\n(%d+) (%d+)') do
    timings[rev] = timings[rev] or string.match(require('schedules/definitions').of({ rev = tonumber(rev) }, state), '^[^\n]*')
    if string.find(timings[rev], '"jitter":', 1, true) then revs[slot] = rev end
  end
  return next(revs) and { id = state.schedule, created = state.created, timings = timings, revs = revs }
end

-- A scan can give a field twice, so the line may have it already.
local function with_lateness(line, delays)
  local head, slot, rest = string.match(line, '^((%d+) %d+ %-?%d+ %-?%d+) (%d+ [0-] .*)$')
  if not head or string.find(rest, '^%d+ 0 [0-] ') then return line end
  return string.format('%s %d %s', head, delays[slot] or 0, rest)
end

-- Lines that only named a record go.
function format_2.convert_pack(digest, text, delays)
  local id, lines = string.match(text, '^[^\n]*'), {}
  for line in string.gmatch(text, '\n(%d[^\n]*)') do lines[#lines + 1] = with_lateness(line, delays or NONE) end
  staging.set('packs', digest, lines[1] and id .. '\n' .. table.concat(lines, '\n') or false)
  if lines[1] then call('ZADD', P .. 'packed', require('history/packs').read(lines[1]), id) end
end

local function leave_limits(run)
  local rules = policy(run)
  for kind, name in pairs({ lock = rules.lock, rate = rules.rate_key }) do
    call('ZREM', P .. 'line:' .. kind .. ':' .. name, run.id)
    call('ZREM', P .. 'timers', kind .. ' ' .. name)
  end
  if rules.rate_key then call('ZREM', P .. 'promised:' .. rules.rate_key, run.id) end
  if rules.lock and run.state ~= 'running' then
    require('queue/locks').leave(rules.lock, run.id)
    require('queue/locks').leave(rules.lock, '~' .. run.id)
  end
  if run.wait == 'lock' or run.wait == 'rate' then
    staging.set('waits', run.wait .. ' ' .. (rules.queue or prefix), false)
    run.due, run.wait = run.wait == 'rate' and now or run.due, nil
  end
end

-- A queued run had an RQ job, or waited for a limit, and could have a permit or a start reserved. It keeps its order:
-- by its ticket if it had come to a limit, and else by when it was pushed.
local function index_active(run, old, place)
  local lines, queue = require('queue/lines'), policy(run).queue or prefix
  call('ZREM', P .. 'timers', run.id)
  if run.wait == 'lock' then old.ticket = old.ticket or 0 end
  if old.pushes then call('DEL', require('queue/rq').job_key(old.pushes > 1 and run.id .. '_' .. old.pushes or run.id)) end
  leave_limits(run)
  local line = lines.line_of(run)
  if line and not call('ZSCORE', P .. 'line:' .. line.name, run.id) then -- a scan can give a run twice
    local pushed = tonumber(call('ZSCORE', P .. 'queued:' .. queue, run.id)) or place.at
    require('queue/order').add(run, old.ticket and place.at * 1000 - place.tickets + old.ticket - lines.FRONT or pushed * 1000)
  end
  require('upkeep/repair').index_active(run)
end

-- Takes the ids of the runs' deleted jobs out of an RQ queue. Answers true while there may be more.
function format_2.clear_queue(queue, _, _, place)
  local key, kept = RQ .. ':queue:' .. queue, place.kept[queue] or 0
  if staging.is_spent() then return true end
  local found = call('LRANGE', key, kept, kept + 999)
  for _, job in ipairs(found) do
    if call('EXISTS', require('queue/rq').job_key(job)) == 1 then kept = kept + 1 else call('LREM', key, 1, job) end
  end
  place.kept[queue] = kept > 1 and kept or nil
  call('DEL', P .. 'queued:' .. queue, P .. 'apart:' .. queue)
  return #found == 1000
end

-- The task that a definition names, if that is not its schedule's id, is in the policy.
local function note_task(record, owner)
  local definition = require('schedules/definitions').of(record, owner)
  local task = require('declarations/entries').task_in(owner.schedule, definition)
  if not task or task == owner.schedule then return end
  record.policy = record.policy or {}
  record.policy.task = task
end

-- Under `missed="all"`, the slots that have failed since the open incident began are unresolved.
local function take_up_failed_slot(run)
  local state = records.schedule(run.schedule)
  local incident = policy(state or NONE).missed == 'all' and require('monitoring/incidents').read(state, 'failed')
  if not (incident and run.origin ~= 'trigger' and run.ended >= incident.since) then return end
  require('runs/failures').add(run, state, run.ended)
  records.save_owner(state)
end

-- An unresolved failure was kept by its age, and counted in its task's bytes. One whose retry had been cancelled stayed so.
local function keep_unresolved(run)
  local owner = records.owner(run)
  if run.state == 'cancelled' then
    run.state, run.reason, run.called_off = 'failed', 'its retry was called off: ' .. (run.reason or 'it was cancelled'), true
    owner.totals = owner.totals or {}
    owner.totals.cancelled, owner.totals.failed = math.max((owner.totals.cancelled or 0) - 1, 0), (owner.totals.failed or 0) + 1
    if run.key then require('runs/keys').take(run) end -- the step for keys gives it to any later holder
  end
  owners.add(owner, 'bytes', -(run.size or 0))
  run.size, run.kept_until = nil, nil
  if not run.detail then require('history/unresolved').weigh(run, owner) end
  records.save_owner(owner)
end

function format_2.convert_run(id, _, _, place)
  local run = records.run(id)
  if not run or run.task then return end
  local old = { pushes = run.pushes, ticket = run.ticket }
  local first, last = (run.tries or NONE)[1], run.tries and run.tries[#run.tries]
  run.task = task_in(run.schedule)
  if run.task then
    run.schedule, run.origin = nil, nil
    if run.rev then staging.set('retired', run.rev .. ':users', false) end -- format 1 counted its one user
  end
  if first then run.lateness = first.started - (run.due and run.due <= first.started and run.due or run.slot) end
  run.evictions, run.ahead = run.evictions or run.turned_out, run.state == 'retrying' and (run.ticket or run.ahead) and true or nil
  run.ticket, run.turned_out, run.shelf, run.pushes, run.since = nil, nil, nil, nil, nil
  if run.schedule and run.rev then note_task(run, records.owner(run)) end
  run.ended = not SHARED.ACTIVE[run.state] and (run.ended or last and last.finished or run.last or run.slot) or nil
  if place.from == '1' then format_1.convert_run(run) end
  if run.schedule and run.state == 'failed' then take_up_failed_slot(run) end
  if run.unresolved and run.ended then keep_unresolved(run) end
  records.save_run(run)

  if run.unresolved then call('ZADD', require('runs/failures').key(run), run.ended or last and last.started or now, id) end
  if not run.ended then return index_active(run, old, place) end
  call('ZREM', P .. 'expiring', id)
  require('upkeep/repair').index_ended(run)
end

function format_2.convert_key(field, text)
  local new = task_in(field)
  if not new then return end
  local outline = string.sub(text, 1, 1) == '{' and parse(format_2.with_owner(text))
  if outline then
    outline.held_until, outline.kept_until, outline.origin = outline.kept_until, nil, nil
    outline.result = outline.state == 'succeeded' and 0 or nil -- it did not say whether the run had one
    call('ZADD', P .. 'expiring', outline.held_until, 'key ' .. new)
  end
  call('ZREM', P .. 'expiring', 'key ' .. field)
  staging.set('keys', field, false)
  staging.set('keys', new, outline and encode(outline) or text)
end

-- Nothing said how far back a history was whole. If it has lost runs, that is to the oldest that it has.
local function note_gone(owner, ending, total)
  local key, packed = history.key(owner, 'history', ending), NONE
  if owner.schedule and ending == 'succeeded' then packed = require('history/unpacking').entries(owner.schedule) end
  local kept = call('ZCARD', key) + #packed
  local has_gaps = owner.schedule and (ending == 'skipped' or ending == 'missed') -- their totals count slots
  if total <= kept or (has_gaps and kept < DEFAULT.keep_failed) then return end
  local oldest = tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or now
  history.note_gone(owner, ending, math.min(oldest, packed[1] and packed[#packed][1] or now) - 1)
end

local function finish(owner)
  for ending, total in pairs(owner.totals or NONE) do note_gone(owner, ending, total) end
  for kind in pairs(owner.open or NONE) do
    if require('alert_kinds').FAILING[kind] then
      local incident = parse(staging.get('incidents', records.name(owner, kind))) or NONE
      call('ZADD', P .. 'failing', 'GT', incident.since or now, owners.label(owner))
    end
  end
  records.save_owner(owner)
end

function format_2.finish_schedule(id)
  local state = records.state(id)
  if state and not state.removed then
    state.declared_paused = 'unknown'
    note_task(state, state)
    require('schedules/tags').index(state)
    require('history/unrun').start_afresh(state)
    records.save_owner(state)
  end
  if state and not (state.totals or state.open or state.removed) then return end
  delete_history(id, state or {})
  if state and state.failures then
    require('monitoring/incidents').clear_trouble(state, 'failed')
    require('runs/failures').review(state)
  end
  if state then finish(state) end
end

function format_2.finish_task(name, _, _, place)
  local task = records.task(name)
  if not task then return end
  if place.from == '1' then format_1.finish_task(task) end
  finish(task)
end

return format_2
