-- A worker process, the holder, has one lease and a number of lanes, each for one piece of work. `held` says what
-- is in each lane, and `leases` until when. An outcome counts only from the holder and lane that `held` names.
-- A holder with more than one lane also has a record in `lanes`.
--@include staging
--@include records

local function lane_name(holder, lane)
  return lane and lane > 0 and string.format('%s/%d', holder, lane) or holder
end

local function extend_lease(holder, lease)
  call('ZADD', P .. 'leases', now + lease, holder)
end

-- `work` is a run's id, or the queue and id of a plain RQ job with a space between them. False frees the lane.
local function fill_lane(holder, lane, work)
  stage('held', lane_name(holder, lane), work)
end

-- Redis keeps a small hash as a list, which it searches for each field. One long value makes it a table until it empties.
local function make_lanes_quick_to_find()
  undo[#undo + 1] = { 'HDEL', P .. 'held', '' }
  call('HSET', P .. 'held', '', string.rep(' ', 65))
  call('HDEL', P .. 'held', '')
  undo[#undo] = nil
end

local function end_lease(holder)
  after_commit('ZREM', P .. 'leases', holder)
end

-- Answers the run that is in a lane, or nil and the queue and id of the plain RQ job that is.
local function work_in(holder, lane)
  local work = read_field('held', lane_name(holder, lane))
  if not work then return nil end
  local space = string.find(work, ' ', 1, true)
  if space then return nil, string.sub(work, 1, space - 1), string.sub(work, space + 1) end
  local run = load_run(work)
  if run and run.state == STATE.running and run.tries[#run.tries].worker == holder and (run.lane or 0) == lane then
    return run
  end
end

-- Those of the lanes that are not empty.
local function lanes_in_use(holder, lanes)
  local names, unknown, found, changed = {}, {}, {}, staged.held or NO_POLICY
  for _, lane in ipairs(lanes) do
    local name = lane_name(holder, lane)
    if changed[name] == nil then
      names[#names + 1], unknown[#unknown + 1] = name, lane
    elseif changed[name] then
      found[#found + 1] = lane
    end
  end
  for index, work in ipairs(names[1] and call('HMGET', P .. 'held', unpack(names)) or names) do
    if work then found[#found + 1] = unknown[index] end
  end
  return found
end
