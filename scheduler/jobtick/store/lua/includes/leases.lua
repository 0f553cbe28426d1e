-- A worker process, the holder, has at most one piece of work: `held` says which, and `leases` until when.
-- An outcome counts only from the holder that `held` names.
--@include staging
--@include records

local function extend_lease(holder, lease)
  call('ZADD', P .. 'leases', now + lease, holder)
end

-- `work` is a run's id, or the queue and id of a plain RQ job with a space between them.
local function assign(holder, work, lease)
  extend_lease(holder, lease)
  stage('held', holder, work)
end

local function unassign(holder)
  stage('held', holder, false)
end

local function end_lease(holder)
  after_commit('ZREM', P .. 'leases', holder)
end

-- Answers the run that a holder has, or nil and the queue and id of the plain RQ job that it has.
local function work_of(holder)
  local work = read_field('held', holder)
  if not work then return nil end
  local queue, job = string.match(work, '^(%S+) (.*)$')
  if queue then return nil, queue, job end
  local run = load_run(work)
  if run and run.state == STATE.running and run.tries[#run.tries].worker == holder then return run end
end
