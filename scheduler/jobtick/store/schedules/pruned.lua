-- A pruned schedule may come back, as when two releases sync in turn. So `pruned` keeps its state and its timing, and
-- `pruned_at` says since when. upkeep/retention.lua bounds both.
local staging, records = require('core/staging'), require('core/records')
local pruned, any = {}, nil

-- The prune cancels a run that has not started, so that slot is wanted again.
local function take_back_latest_slot(state, kept)
  local slot = state.last == 'queued' and not state.follow and state.last_at
  for _, set in ipairs(slot and { 'active', 'waiting' } or NONE) do
    for _, id in ipairs(call('ZRANGEBYSCORE', records.key(state, set), slot, slot)) do
      local run = records.run(id)
      if run and not (run.tries or run.origin or run.caller) then
        kept.next, kept.due, kept.nominal, kept.spare, kept.count = slot, run.due, run.nominal, nil, (state.count or 1) - 1
      end
    end
  end
end

function pruned.remember(state)
  local id, kept = state.schedule, decode(encode(state))
  take_back_latest_slot(state, kept)
  local timing = string.match(staging.get('definitions', id) or '', '^[^\n]*')
  staging.set('pruned', id, encode({ state = kept, timing = timing, at = now }))
  call('ZADD', P .. 'pruned_at', now, id)
end

function pruned.find(id)
  if any == nil then any = call('EXISTS', P .. 'pruned') == 1 end
  local found = any and parse(staging.get('pruned', id))
  return found and (tonumber(found.at) or 0) + SHARED.PRUNED_FOR > now and found or nil
end

function pruned.forget(id)
  staging.set('pruned', id, false)
  staging.after_commit('ZREM', P .. 'pruned_at', id)
end

return pruned
