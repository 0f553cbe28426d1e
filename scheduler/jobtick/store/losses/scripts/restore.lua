-- One step of a ticker's restore. It holds all tickers' slots back until its last.
-- Takes:   process, mark; and any of: `roll_call`, the names of marks to ask about; `fence`, a time; `groups`, as
--          read_news.lua gives them; `removals` (id, time); `schedules`, and `copied`, when the copy was last in step; `done`.
--          A schedule has id; `seen`, its state as it was read; the new `state` and `slot`; `defined`, when the copy's
--          definition was given; any `definition`; any `gap` of missed slots; any `ran_to`, a slot known to have ended
-- Answers: `mark`, and no more if there has been another loss. After a roll call, the loss's `since` and `seen`, and
--          which of the names are `silent`. `removed`, how many of the removals it has been through; `again`, the ids
--          of the schedules to read and send again
local staging, records, loss = require('core/staging'), require('core/records'), require('losses/loss')
local definitions, due_set, removals = require('schedules/definitions'), require('schedules/due_set'), require('schedules/removals')

-- These fields of a state go with other keys, so they stay as the server has them, or change through their modules.
local TIED = { 'rev', 'users', 'open', 'troubled', 'unheard', 'has_result', 'gone', 'followed', 'follow', 'tags', 'pause',
  'override', 'failures', 'dropped', 'drop_mark', 'detail' }
local PAST = 'Redis went back to older data, and this run had ended since'
local room, revision = 200, nil

local function call_roll(reply)
  local since, seen = unpack(call('HMGET', P .. 'loss', 'since', 'seen'))
  reply.since, reply.seen, reply.silent = tonumber(since), tonumber(seen), {}
  for _, name in ipairs(request.roll_call) do
    if call('HEXISTS', P .. 'loss', name) == 0 then reply.silent[#reply.silent + 1] = name end
  end
end

local function put_back_groups(groups)
  for index = 1, #groups.generations, 2 do
    local group, generation = groups.generations[index], groups.generations[index + 1]
    if tonumber(generation) > (tonumber(staging.get('generations', group)) or -1) then staging.set('generations', group, generation) end
  end
  for index = 1, #groups.projects, 2 do
    if not staging.get('projects', groups.projects[index]) then staging.set('projects', groups.projects[index], groups.projects[index + 1]) end
  end
  for index = 2, #groups.pauses, 2 do
    local pauses, copied = require('queue/pauses'), parse(groups.pauses[index])
    if copied and copied.at > (pauses.of(copied.kind, copied.name) or { at = 0 }).at then pauses.set(copied) end
  end
  require('upkeep/processes').note_roster('groups')
end

-- Answers how many it has been through.
local function remove_again(list)
  for place, each in ipairs(list) do
    local state = records.schedule(each.id)
    if state and (state.edited or state.created) <= each.time then
      require('schedules/removal').remove(each.id, false)
      room = room - 20
      if room <= 0 or staging.is_spent() then return place end
    else
      removals.note(each.id, each.time)
    end
  end
  return #list
end

-- Answers whether that has changed the state, or there is no room left for it.
local function end_past_runs(state, ran_to)
  local before = room
  for _, set in ipairs({ 'waiting', 'active' }) do
    for _, id in ipairs(call('ZRANGEBYSCORE', records.key(state, set), '-inf', ran_to, 'LIMIT', 0, 1000)) do
      local run = room > 0 and records.run(id)
      if run and not (run.origin or run.retried) and run.state == 'running' then
        run.final = run.final or PAST
        records.save_run(run)
      elseif run and not (run.origin or run.retried) and SHARED.ACTIVE[run.state] and not run.stop then
        require('runs/cancelling').cancel(run, PAST)
        room = staging.is_spent() and 0 or room - 1
      end
    end
  end
  if room < before then require('runs/activity').review(state) end
  return room < before or room <= 0
end

local function is_unwanted(change, live)
  if (removals.time_of(change.id) or -1) >= change.defined then return true end
  return not live and change.state.group and (removals.pruned_at(change.state.group) or 0) > request.copied
end

local function is_stale(change, live)
  if live then return staging.get('states', change.id) ~= change.seen end
  return not change.definition
end

local function put_back(change, place, live)
  local id, state, old = change.id, change.state, records.state(change.id) or NONE
  local follow, tags, pause, override = state.follow, state.tags, state.pause, state.override
  if live then due_set.count_on_queue(live, -1) end
  if live and change.definition then definitions.retire_current(live) end
  for _, field in ipairs(TIED) do state[field] = old[field] end
  state.schedule, state.restored = id, request.mark.loss
  records.save_owner(state)
  if change.definition then
    revision = revision or definitions.new_revision(#request.schedules)
    state.rev = revision + place - 1
    state.policy = require('declarations/policies').of_schedule(id, change.definition, state.policy)
    staging.set('definitions', id, change.definition)
    if staging.get('broken', id) then staging.set('broken', id, false) end
  end
  if old.group and old.group ~= state.group then staging.after_commit('SREM', P .. 'group:' .. old.group, id) end
  if state.group then staging.after_commit('SADD', P .. 'group:' .. state.group, id) end
  require('schedules/calendars').index(state, old.policy)
  if tags or state.tags then require('schedules/tags').set(state, tags) end
  if follow or state.follow then require('schedules/followers').set_follow(state, follow) end
  if staging.get('followers', id) then require('schedules/followers').review(id) end
  require('schedules/pauses').set(state, pause or NONE)
  if override or state.override then require('schedules/overrides').set(state, override or NONE) end
  if change.gap then require('history/gaps').record(state, 'missed', change.gap) end
  require('history/unrun').start_afresh(state)
  due_set.set_next(state, change.slot)
  if live or policy(state).alert_after then due_set.watch_afresh(state) end
  if live then call('ZREM', P .. 'forget', id) end
  if not state.next then require('runs/activity').review(state) end
  require('schedules/change_log').note(id)
end

-- Answers the ids to send again.
local function put_all_back(changes)
  local ids, again, count = {}, {}, 0
  for place, change in ipairs(changes) do ids[place] = change.id end
  for _, hash in ipairs({ 'states', 'followers', 'broken' }) do require('core/read_ahead').fields(hash, ids) end
  for place, change in ipairs(changes) do
    local live = records.schedule(change.id)
    local wanted = not is_unwanted(change, live)
    if wanted and (is_stale(change, live) or (live and change.ran_to and end_past_runs(live, change.ran_to))) then
      again[#again + 1] = change.id
    elseif wanted then
      if not (live and live.restored == request.mark.loss) then count = count + 1 end
      put_back(change, place, live)
    end
  end
  staging.after_commit(loss.note_restored, count)
  return again
end

return require('core/transaction')(function()
  local reply = { mark = require('upkeep/processes').report_alive(request.process) }
  if reply.mark.loss ~= request.mark.loss then return reply end
  if request.roll_call then call_roll(reply) end
  if request.fence then loss.fence(request.fence) end
  if request.groups then put_back_groups(request.groups) end
  if request.removals then reply.removed = remove_again(request.removals) end
  if request.schedules then reply.again = put_all_back(request.schedules) end
  if request.done then
    staging.after_commit(loss.note_restored, 0)
    staging.after_commit('ZREM', P .. 'restorers', request.mark.name)
  else
    call('ZADD', P .. 'restorers', now + SHARED.RESTORER_PATIENCE, request.mark.name)
  end
  return reply
end)
