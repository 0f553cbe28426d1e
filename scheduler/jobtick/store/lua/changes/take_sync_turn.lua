-- Takes, keeps or gives up a place in a group's turn to sync.
-- Takes:   group, sync; `step`: 'take', 'keep' or 'leave'
-- Answers: `held`, whether the sync has its place
--@include staging
--@include sync_turns

go_on_when_full()
local group, sync = request.group, request.sync
if request.step == 'leave' then
  call('ZREM', syncs_of(group), sync)
  return answer({})
end
if request.step == 'keep' then return answer({ held = keep_sync_turn(group, sync) }) end

for _, silent in ipairs(call('ZRANGEBYSCORE', syncs_of(group), '-inf', now)) do call('ZREM', syncs_of(group), silent) end
local other = call('ZRANGE', syncs_of(group), 0, 0)[1]
if other and string.match(other, '^%S+') ~= string.match(sync, '^%S+') then return answer({}) end
join_sync_turn(group, sync)
return answer({ held = true })
