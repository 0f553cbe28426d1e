-- Creates the schedules that are absent and compares the rest.
-- Takes:   schedules (id, definition, policy, tags, follow, paused, next, due, nominal; for one that is `returning` or
--          `exported`, the fields of its state that are `kept`, any `gap`, and the definition, policy and follow
--          that are `in_force` if those have an override); by; `by_hand`, from `jobtick upsert`;
--          group, with any generation and `adopt`; `created`,
--          the client's estimate of the time, from which it worked out the first slots; `slack`, how far behind that may
--          be; any `parameters` and `declarations`
-- Answers: for each, true if it was created as it was sent, or else a status: 'created', 'unchanged',
--          'differs' (the client plans the change; see apply.lua), 'pruned' (the client plans how it goes on)
--          or 'clock' (the estimate is off; plan again from `now`). Or `stale`
local staging, records, change_log = require('core/staging'), require('core/records'), require('schedules/change_log')

-- One command spares four, and their modules, where there is none of these.
local any_extras = call('EXISTS', P .. 'declarations', P .. 'pruned', P .. 'removals', P .. 'followers') > 0
local any_declared = request.declarations or (any_extras and call('EXISTS', P .. 'declarations') == 1)

-- For a pruned schedule that has come back, or one from an export.
local function go_on(state, new)
  if new.kept.declared_paused then state.paused = nil end
  for field, value in pairs(new.kept) do state[field] = value end
  state.fresh = now
  require('schedules/pauses').set_timer(state)
  require('schedules/overrides').index(state)
  require('schedules/pruned').forget(new.id)
  require('history/unrun').start_afresh(state)
  if new.gap then require('history/gaps').record(state, 'skipped', new.gap) end
end

local function create(new, rev, had_definition)
  local id, earlier, due_set = new.id, records.state(new.id), require('schedules/due_set')
  if earlier then due_set.count_on_queue(earlier, -1) end
  if earlier or had_definition then staging.set('broken', id, false) end
  if new.in_force then new.definition, new.policy, new.follow = new.in_force.definition, new.in_force.policy, new.in_force.follow end
  local rules = new.policy
  if any_declared then rules = require('declarations/policies').of_schedule(id, new.definition, rules) end
  local state = { schedule = id, rev = rev, created = request.created, policy = rules, paused = new.paused,
    declared_paused = new.paused and 'yes', group = request.group, by_hand = request.by_hand, open = earlier and earlier.open }
  local removed = any_extras and require('schedules/removals').time_of(id)
  if removed or new.kept then state.edited = math.max(now, (removed or 0) + 1) end
  if had_definition then staging.set('unrun', id, false) end
  if new.kept then go_on(state, new) elseif new.paused then require('history/unrun').add(state, state.created) end
  staging.set('definitions', id, new.definition)
  change_log.note(id)
  if request.group then staging.after_commit('SADD', P .. 'group:' .. request.group, id) end
  if policy(state).calendar_ends then require('schedules/calendars').index(state) end
  if new.tags then require('schedules/tags').set(state, new.tags) end
  require('monitoring/audit').add('created', state)
  if new.follow then
    require('schedules/followers').set_follow(state, new.follow)
    any_extras = true
  end
  due_set.set_next(state, { at = new.next, due = new.due, nominal = new.nominal })
  if any_extras and staging.get('followers', id) then require('schedules/followers').review(id) end
  if policy(state).alert_after then due_set.watch_afresh(state) end
  if new.kept and not state.next then require('runs/activity').review(state) end
end

local function adopt(state)
  if state.group then staging.after_commit('SREM', P .. 'group:' .. state.group, state.schedule) end
  staging.after_commit('SADD', P .. 'group:' .. request.group, state.schedule)
  require('monitoring/audit').add('changed', state, encode({ group = { state.group or cjson.null, request.group } }))
  state.group, state.edited = request.group, math.max(now, (state.edited or state.created) + 1)
  change_log.note(state.schedule)
  records.save_owner(state)
end

for _, new in ipairs(request.schedules) do
  local entries = any_declared and require('declarations/entries')
  if entries then new = entries.with_queue(new, entries.task_in(new.id, new.definition)) end
  local refusal = require('queue/claims')(new)
  if refusal then return refusal end
end

return require('core/transaction')(function()
  if request.generation and require('schedules/sync_turns').is_outdated() then return { stale = true } end
  if request.parameters then require('monitoring/parameters')(request.parameters) end
  if request.declarations then require('declarations/publishing')(request.declarations, { client = true }) end
  local timely = request.created <= now and now - request.created <= request.slack
  local results, ids, first_revision = {}, {}, nil

  for index, new in ipairs(request.schedules) do ids[index] = new.id end
  local definitions = call('HMGET', P .. 'definitions', unpack(ids))
  if ids[2] then require('core/read_ahead').fields('states', ids) end

  for index, new in ipairs(request.schedules) do
    local definition = definitions[index]
    local state = definition and records.schedule(new.id)
    if request.adopt and state and state.group ~= request.group then adopt(state) end
    if state and state.by_hand and not (request.by_hand or new.exported) then
      state.by_hand = nil
      change_log.note(new.id)
      records.save_owner(state)
    end
    -- A command may yet be refused, and does not speak for the program that declares a pause.
    if state and state.declared_paused and state.declared_paused ~= (new.paused and 'yes')
      and (state.by_hand or not request.by_hand) then
      state.declared_paused = new.paused and 'yes'
      change_log.note(new.id)
      records.save_owner(state)
    end
    if state and definition == new.definition and not state.override and (state.declared_paused or not new.paused) then
      results[index] = { status = 'unchanged', next = state.next }
    elseif state then
      results[index] = { status = 'differs', definition = definition, state = state }
    elseif any_extras and not new.returning and require('schedules/pruned').find(new.id) then
      results[index] = { status = 'pruned', pruned = require('schedules/pruned').find(new.id) }
    elseif not timely then
      results[index] = { status = 'clock' }
    else
      if ids[2] and not first_revision then require('core/read_ahead').fields('followers', ids) end
      first_revision = first_revision or require('schedules/definitions').new_revision(#ids)
      create(new, first_revision + index - 1, definition)
      results[index] = not new.kept or { status = 'created', next = records.schedule(new.id).next }
    end
  end
  return { results = results }
end)
