-- A tag's set may have ids too many, since whoever selects by it reads the records. It must have none too few.
local staging = require('core/staging')
local tags = {}

function tags.index(state)
  for _, tag in ipairs(state.tags or NONE) do staging.write('SADD', P .. 'tag:' .. tag, state.schedule) end
end

function tags.set(state, names)
  local stays = {}
  for _, tag in ipairs(names or NONE) do stays[tag] = true end
  for _, tag in ipairs(state.tags or NONE) do
    if not stays[tag] then staging.after_commit('SREM', P .. 'tag:' .. tag, state.schedule) end
  end
  state.tags = names
  tags.index(state)
end

return tags
