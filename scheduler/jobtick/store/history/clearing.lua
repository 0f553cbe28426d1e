-- Empties the history of an owner that is being removed.
local records, history, deletion = require('core/records'), require('history/history'), require('history/deletion')
local clearing = {}

-- Answers true if there is more than one call should take.
function clearing.clear(owner, with_trace)
  local room = 200
  if owner.schedule then require('history/unpacking').restore_all(owner) end
  for _, ending in ipairs(SHARED.ENDINGS) do
    local key = history.key(owner, 'history', ending)
    local ids = call('ZRANGE', key, 0, room - 1)
    for _, id in ipairs(ids) do
      local run = records.run(id)
      if run and run.state == ending then
        deletion.take_out(run, owner)
        if with_trace then deletion.leave_trace(run, owner) else deletion.delete(run, owner) end
      else
        call('ZREM', key, id)
        call('ZREM', P .. 'timeline:' .. ending, id)
      end
    end
    room = room - #ids
    if room == 0 then return true end
    if ids[1] then
      call('DEL', history.key(owner, 'counted', ending))
      call('DEL', history.key(owner, 'expiry', ending))
      call('ZREM', P .. 'expiring', 'history ' .. ending .. ' ' .. require('core/owners').label(owner))
    end
  end
  return false
end

return clearing
