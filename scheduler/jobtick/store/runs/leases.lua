-- A worker process, the holder, has one lease and a number of lanes, each for one piece of work. `held` says what
-- is in each lane, and `leases` until when. An outcome counts only from the holder and lane that `held` names.
-- A holder that uses more than one lane also has a record in `lanes`.
local staging, records = require('core/staging'), require('core/records')
local leases, suffixes = {}, { [0] = '' }

-- Numbers are slow to print.
local function lane_name(holder, lane)
  suffixes[lane] = suffixes[lane] or string.format('/%d', lane)
  return holder .. suffixes[lane]
end
leases.lane_name = lane_name

function leases.extend(holder, length)
  call('ZADD', P .. 'leases', now + length, holder)
end

function leases.give_up(holder)
  staging.after_commit('ZREM', P .. 'leases', holder)
end

-- Whether its attempt must never overlap another. See lapses.lua.
function leases.is_fenced(run)
  local rules = policy(run)
  return rules.lock ~= nil or (run.schedule and rules.overlap ~= 'allow')
end

-- `work` is a run's id, or the queue and id of a plain RQ job with a space between them. False frees the lane.
function leases.fill(holder, lane, work)
  staging.set('held', lane_name(holder, lane), work)
end

-- Answers what a lane holds; then the run, if that is still its attempt, or else the queue and id of a plain RQ job.
function leases.work_in(holder, lane)
  local work = staging.get('held', lane_name(holder, lane))
  if not work then return nil end
  local space = string.find(work, ' ', 1, true)
  if space then return work, nil, string.sub(work, 1, space - 1), string.sub(work, space + 1) end
  local run = records.run(work)
  local own = run and run.state == 'running' and run.tries[#run.tries].worker == holder and (run.lane or 0) == lane
  return work, own and run or nil
end

-- The run, if `held` names the holder, the lane, the run and the number of its running attempt.
function leases.attempt_in(held)
  local _, run = leases.work_in(held.holder, held.lane)
  return run and run.id == held.run and #run.tries == held.attempt and run
end

return leases
