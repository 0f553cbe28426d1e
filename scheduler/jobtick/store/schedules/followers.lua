-- Who follows whom. `followers` has, for each id that is followed, a line for each follower, and `unfounded` has those
-- of the ids that name no schedule. A state says whether it is followed, so that no other run costs a look.
--@include staging
--@include records

local function followers_of(id)
  local ids = {}
  for each in string.gmatch(read_field('followers', id) or '', '[^\n]+') do ids[#ids + 1] = each end
  return ids
end

local function ready_field(id, followed)
  return 'ready ' .. id .. '\t' .. followed
end

-- For a schedule that has been made or removed, or whose followers have changed.
local function note_followed(id)
  local state, followed = load_schedule(id), read_field('followers', id) and true or nil
  stage('unfounded', id, followed and not state and '1' or false)
  if state and state.followed ~= followed then
    state.followed = followed
    save_state(id, state)
  end
end

local function set_follower(followed, id, follows)
  local ids = { follows and id or nil }
  for _, each in ipairs(followers_of(followed)) do
    if each ~= id then ids[#ids + 1] = each end
  end
  table.sort(ids)
  stage('followers', followed, ids[1] and table.concat(ids, '\n') or false)
  note_followed(followed)
end

-- A success that has not been used is kept for as long as that schedule is followed.
local function set_follow(id, state, follow)
  local stays, old = {}, state.follow or NO_POLICY
  for _, each in ipairs(follow and follow.ids or NO_POLICY) do
    stays[each] = true
    set_follower(each, id, true)
  end
  for _, each in ipairs(old.ids or NO_POLICY) do
    if not stays[each] then set_follower(each, id, false) end
    if old.ready and old.ready[each] and stays[each] and follow.ids[2] then
      follow.ready = follow.ready or {}
      follow.ready[each] = old.ready[each]
    else
      stage('results', ready_field(id, each), false)
    end
  end
  state.follow = follow
end

-- The ids of the followers for which a run at this slot counts, and their states by id.
local function heeding(followed, slot)
  local ids, found = {}, {}
  for _, id in ipairs(followers_of(followed)) do
    local state = load_schedule(id)
    if state and is_following(state) and slot >= (state.follow.first or slot) and slot <= (state.follow.last or slot) then
      ids[#ids + 1], found[id] = id, state
    end
  end
  return ids, found
end
