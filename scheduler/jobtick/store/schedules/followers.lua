-- Who follows whom. `followers` has, for each id that is followed, a line for each follower, and `unfounded` has those
-- of the ids that name no schedule. A state says whether it is followed, so that no other run costs a look.
local staging, records = require('core/staging'), require('core/records')
local followers = {}

function followers.of(id)
  local ids = {}
  for each in string.gmatch(staging.get('followers', id) or '', '[^\n]+') do ids[#ids + 1] = each end
  return ids
end

-- In `results`, for a success that waits for those of the other schedules that are followed.
function followers.ready_field(id, followed)
  return 'ready ' .. id .. '\t' .. followed
end

-- For a schedule that has been made or removed, or whose followers have changed.
function followers.review(id)
  local state, followed = records.schedule(id), staging.get('followers', id) and true or nil
  staging.set('unfounded', id, followed and not state and '1' or false)
  if state and state.followed ~= followed then
    state.followed = followed
    records.save_owner(state)
  end
end

local function set_follower(followed, id, follows)
  local ids = { follows and id or nil }
  for _, each in ipairs(followers.of(followed)) do
    if each ~= id then ids[#ids + 1] = each end
  end
  table.sort(ids)
  staging.set('followers', followed, ids[1] and table.concat(ids, '\n') or false)
  followers.review(followed)
end

-- A success that has not been used is kept for as long as that schedule is followed.
function followers.set_follow(state, follow)
  local stays, old = {}, state.follow or NONE
  for _, each in ipairs(follow and follow.ids or NONE) do
    stays[each] = true
    set_follower(each, state.schedule, true)
  end
  for _, each in ipairs(old.ids or NONE) do
    if not stays[each] then set_follower(each, state.schedule, false) end
    if old.ready and old.ready[each] and stays[each] and follow.ids[2] then
      follow.ready = follow.ready or {}
      follow.ready[each] = old.ready[each]
    else
      staging.set('results', followers.ready_field(state.schedule, each), false)
    end
  end
  state.follow = follow
end

-- The states of the followers for which a run at this slot counts.
function followers.waiting_for(followed, slot)
  local found = {}
  for _, id in ipairs(followers.of(followed)) do
    local state = records.schedule(id)
    local follow = state and require('core/owners').is_following(state) and state.follow
    if follow and slot >= (follow.first or slot) and slot <= (follow.last or slot) then found[#found + 1] = state end
  end
  return found
end

-- Records that slots which they follow have not succeeded. That goes to their own followers too, to each once.
function followers.skip(followed, slots, reason)
  local pending, told = { followed }, { [followed] = true }
  for _, each in ipairs(pending) do
    for _, state in ipairs(followers.waiting_for(each, slots.last)) do
      if not told[state.schedule] then
        told[state.schedule] = true
        require('history/gaps').record(state, 'skipped', { first = slots.first, last = slots.last, slots = slots.slots,
          reason = each == followed and reason or reason .. ', so "' .. each .. '" was skipped' })
        if state.followed then pending[#pending + 1] = state.schedule end
      end
    end
  end
end

return followers
