-- The pauses of tasks and of queues. `pauses` has each under 'task NAME' or 'queue NAME', and `meta` counts them, so
-- that nothing is looked up while there is none. One that has an end is in `timers`, as 'unpause KIND NAME'.
local staging, records = require('core/staging'), require('core/records')
local pauses, loaded = {}, {}

-- How long before a held schedule would be overdue its wait for a success is started afresh.
local NOTICE = SHARED.LATE

function pauses.of(kind, name)
  local field = kind .. ' ' .. name
  if loaded[field] == nil then loaded[field] = parse(staging.get('pauses', field)) or false end
  return loaded[field] or nil
end

function pauses.of_task(name)
  return pauses.of('task', name) or pauses.of('task', require('declarations/entries').own_name(name))
end

-- The pause that holds a run, or a schedule's runs.
function pauses.holding(record)
  local rules = policy(record)
  return pauses.of_task(record.task or rules.task or record.schedule)
    or not rules.external and pauses.of('queue', rules.queue or prefix) or nil
end

local function store(kind, name, pause)
  local field, count = kind .. ' ' .. name, (tonumber(paused) or 0) - (pauses.of(kind, name) and 1 or 0) + (pause and 1 or 0)
  loaded[field], paused = pause or false, count > 0 and count
  staging.set('pauses', field, pause and encode(pause) or false)
  staging.set('meta', 'pauses', paused)
  if pause and pause.ends then
    require('queue/timers').set('unpause ' .. field, pause.ends)
  else
    staging.after_commit('ZREM', P .. 'timers', 'unpause ' .. field)
  end
  local lines = require('queue/lines')
  if kind == 'queue' then
    if not pause then lines.queue(name).resumed = now end
    lines.count(lines.queue(name))
  elseif not pause then
    require('queue/limits').recheck(field)
  end
  -- Tickers copy the pauses with the roster, and at once.
  require('upkeep/processes').note_roster(field .. ' ' .. count .. ' ' .. ((pause or NONE).ends or ''))
  require('schedules/change_log').note(name)
  require('schedules/change_log').hurry()
end

function pauses.set(pause)
  store(pause.kind, pause.name, pause)
end

function pauses.lift(pause, by)
  store(pause.kind, pause.name, nil)
  require('monitoring/audit').add('resumed', { task = pause.name }, encode({ [pause.kind] = { cjson.null, pause.name } }), nil, by)
end

-- Answers whether it was lifted.
function pauses.lift_if_due(field)
  local pause = pauses.of(string.match(field, '^(%a+) (.*)$'))
  if not (pause and pause.ends) then return false end
  if pause.ends > now then return require('queue/timers').set('unpause ' .. field, pause.ends) end
  pauses.lift(pause, { actor = 'ticker', call = string.format('%d', pause.ends) .. field,
    reason = 'the pause has ended' .. (pause.reason and ': ' .. pause.reason or '') })
  return true
end

-- One step of a scan, which keeps held schedules from being overdue. Answers whether it has found any.
function pauses.excuse_schedules()
  local first, left, found = tonumber(staging.get('meta', 'excused_at')) or 0, 0, false
  local count = math.min(call('ZCOUNT', P .. 'watched', '-inf', now + NOTICE) - first, 2 * SHARED.BATCH)
  local ids = count > 0 and call('ZRANGE', P .. 'watched', first, first + count - 1) or NONE
  require('core/read_ahead').fields('states', ids)
  for _, id in ipairs(ids) do
    local state = records.schedule(id)
    local is_held = state and pauses.holding(state) and (state.fresh ~= now or not policy(state).alert_after)
    if is_held then
      state.fresh = now
      records.save_owner(state)
      require('schedules/due_set').watch_afresh(state)
    end
    if is_held and (policy(state).alert_after or math.huge) > NOTICE then found = true else left = left + 1 end
  end
  staging.set('meta', 'excused_at', count == 2 * SHARED.BATCH and first + left)
  return found
end

return pauses
