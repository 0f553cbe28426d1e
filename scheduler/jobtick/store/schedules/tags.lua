-- A tag's set may have ids too many, since whoever selects by it reads the records. It must have none too few.
--@include gathering
--@include staging
--@include records

local function index_tags(id, state)
  for _, tag in ipairs(state.tags or NO_POLICY) do write('SADD', P .. 'tag:' .. tag, id) end
end

local function set_tags(id, state, tags)
  local stays = {}
  for _, tag in ipairs(tags or NO_POLICY) do stays[tag] = true end
  for _, tag in ipairs(state.tags or NO_POLICY) do
    if not stays[tag] then after_commit('SREM', P .. 'tag:' .. tag, id) end
  end
  state.tags = tags
  index_tags(id, state)
end

-- With no tag, any state will do.
local function has_tag(state, tag)
  for _, each in ipairs(state.tags or NO_POLICY) do
    if each == tag then return true end
  end
  return not tag
end
