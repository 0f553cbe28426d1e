-- Drops what is kept only for a time. None of it has a TTL, since a full server under a `volatile-*` policy would evict it.
local staging = require('core/staging')
local retention = {}

-- Takes some members out of a sorted set: those with a time up to `before`, and the oldest of any beyond `most`.
local function trim(key, before, most, drop)
  local size = call('ZCARD', P .. key)
  local count = size > 0 and math.min(math.max(call('ZCOUNT', P .. key, '-inf', before), size - most), 10 * SHARED.BATCH) or 0
  for _, member in ipairs(count > 0 and call('ZRANGE', P .. key, 0, count - 1) or NONE) do
    if drop then drop(member) end
    staging.after_commit('ZREM', P .. key, member)
  end
end

function retention.drop_old()
  require('losses/marks').drop_old()
  trim('removals', now - SHARED.DAY, 50000)
  trim('pruned_at', now - SHARED.PRUNED_FOR, 100000, function(id) staging.set('pruned', id, false) end)
  trim('restorers', now, math.huge)
  if fenced and tonumber(fenced) <= now then staging.set('meta', 'fenced', false) end
end

return retention
