-- A tag's set may have ids too many, since whoever selects by it reads the records. It must have none too few.
-- `tags` has each tag in lower case, a tab, and the tag as it is, so that it is found in any case.
local staging = require('core/staging')
local tags, listed = {}, {}

local function entry(tag)
  return string.lower(tag) .. '\t' .. tag
end

local function take_out(tag, id)
  call('SREM', P .. 'tag:' .. tag, id)
  if call('EXISTS', P .. 'tag:' .. tag) == 0 then call('ZREM', P .. 'tags', entry(tag)) end
end

function tags.index(state)
  for _, tag in ipairs(state.tags or NONE) do
    staging.write('SADD', P .. 'tag:' .. tag, state.schedule)
    if not listed[tag] then staging.write('ZADD', P .. 'tags', 0, entry(tag)) end
    listed[tag] = true
  end
end

function tags.set(state, names)
  local stays = {}
  for _, tag in ipairs(names or NONE) do stays[tag] = true end
  for _, tag in ipairs(state.tags or NONE) do
    if not stays[tag] then staging.after_commit(take_out, tag, state.schedule) end
  end
  state.tags = names
  tags.index(state)
end

return tags
