-- Gives ended runs that did not succeed their attempts afresh, or ends a backoff early.
-- Takes:   ids, by; `latest`, to give them their schedule's present definition, or else any `work`, the fields that must
--          be as in that; `failures`, to take only failed runs that are still a problem, and to answer with counts
--          alone; `from_start`, to forget their steps and cursors; `dry_run`, to retry none
-- Answers: `count`, and how many are `outdated`. For a single run, that as `results.describe` has it, and `status`: 'retried'; 'crowded' if too many
--          of its schedule's runs wait; 'replaced' if the run `holder` has its key; 'unscheduled' if it has no schedule
--          to take a definition from; 'outdated' if its schedule now does other work, in the fields `changed`; 'external';
--          or 'refused'
local history, turns, keys = require('history/history'), require('runs/turns'), require('runs/keys')
local definitions, retries = require('schedules/definitions'), require('runs/retries')

local reply = { count = 0, outdated = 0 }

-- Attempts keep the definition that they had.
local function take_present_definition(run, state)
  if run.rev == state.rev then return end
  local last = run.tries and run.tries[#run.tries]
  if last and not last.rev then last.rev = run.rev else definitions.release(run, state) end
  run.rev, run.policy, state.users = state.rev, state.policy, (state.users or 0) + 1
end

local function is_same(one, other)
  if type(one) ~= 'table' and type(other) ~= 'table' then return one == other end
  one, other = one or NONE, other or NONE
  if type(one) ~= type(other) then return false end
  for key, value in pairs(one) do
    if other[key] == nil or not is_same(value, other[key]) then return false end
  end
  for key in pairs(other) do
    if one[key] == nil then return false end
  end
  return true
end

local function fields_of(user, owner)
  return parse(string.match(definitions.of(user, owner), '\n(.*)')) or NONE
end

-- Those of the `work` fields that its schedule has changed since the run was made, if there are any.
local function changed_work(run, owner)
  if not (request.work and run.schedule) or run.rev == owner.rev then return nil end
  local old, new, changed = fields_of(run, owner), fields_of(owner, owner), {}
  for _, field in ipairs(request.work) do
    if not is_same(old[field], new[field]) then changed[#changed + 1] = field end
  end
  return changed[1] and changed
end

local function retry(run, owner)
  local waiting = run.state == 'retrying'
  if run.caller or policy(owner).external then return 'external' end
  if request.latest and run.task then return 'unscheduled' end
  if not waiting and (SHARED.ACTIVE[run.state] or not run.rev or run.state == 'succeeded') then return 'refused' end
  if not waiting and run.schedule and turns.room(owner) <= 0 then return 'crowded' end
  local holder = run.key and keys.holder(owner, run.key)
  if holder and holder ~= run then
    reply.holder = holder.id
    return 'replaced'
  end

  local changed = changed_work(run, owner)
  if changed then
    reply.changed, reply.outdated = changed, reply.outdated + 1
    return 'outdated'
  end
  if request.dry_run then return end

  if request.latest then take_present_definition(run, owner) end
  if waiting and run.put_off then require('queue/limits').lift_hold(run) end
  if request.from_start then require('steps/steps').forget(run) end
  if waiting then retries.end_backoff(run) else retries.start_afresh(run, owner) end
  reply.count = reply.count + 1
  require('monitoring/audit').add('retried', run, nil, not request.failures and run.id or nil)
  return 'retried'
end

return require('core/transaction')(function()
  for _, id in ipairs(request.ids) do
    local run = history.find(id)
    local owner = run and require('core/owners').find(run)
    if not owner or owner.removed then
      -- There is nothing to retry.
    elseif not request.failures then
      reply.status, reply.found = retry(run, owner), require('runs/results').describe(run)
    elseif not SHARED.ACTIVE[run.state] and (run.unresolved or (run.state == 'failed' and run.schedule and not run.resolved)) then
      retry(run, owner)
    end
  end
  return reply
end)
