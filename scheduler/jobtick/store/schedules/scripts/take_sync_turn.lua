-- Takes, keeps or gives up a place in a group's turn to sync. Or checks a generation, and records it as the highest.
-- Or records whose group it is.
-- Takes:   group, sync; `step`: 'take', 'keep', 'leave' or, after a whole prune, 'finish'.
--          Or group, generation; `step`: 'check' or 'record'.
--          Or group; `step`: 'project', to record a `project` in place of the one `seen`
-- Answers: `held`, whether the sync has its place; or `stale`; or the `project` on record
local sync_turns = require('schedules/sync_turns')

require('core/staging').go_on_when_full()
local group, sync = request.group, request.sync
if request.step == 'project' then
  if call('HGET', P .. 'projects', group) == request.seen then
    call('HSET', P .. 'projects', group, request.project)
    require('upkeep/processes').note_roster(group)
  end
  return answer({ project = call('HGET', P .. 'projects', group) })
end
if request.generation then
  if sync_turns.is_outdated() then return answer({ stale = true }) end
  if request.step == 'record' then
    call('HSET', P .. 'generations', group, request.generation)
    require('upkeep/processes').note_roster(group .. ' ' .. request.generation)
  end
  return answer({})
end
if request.step == 'leave' or request.step == 'finish' then
  if request.step == 'finish' then require('schedules/removals').note_prune(group) end
  sync_turns.leave(group, sync)
  return answer({})
end
if request.step == 'keep' then return answer({ held = sync_turns.keep(group, sync) }) end

for _, silent in ipairs(call('ZRANGEBYSCORE', sync_turns.key(group), '-inf', now)) do call('ZREM', sync_turns.key(group), silent) end
local other = call('ZRANGE', sync_turns.key(group), 0, 0)[1]
if other and string.match(other, '^%S+') ~= string.match(sync, '^%S+') then return answer({}) end
sync_turns.join(group, sync)
return answer({ held = true })
