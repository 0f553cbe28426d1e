-- Attempts that take too long, or too little. Those that have a `max_duration` are in `limited` while they run, by
-- when they become slow, and a survey finds them there.
--@include staging
--@include records
--@include incidents

local function slow_at(run)
  return run.tries[#run.tries].started + policy(run).max_duration + 1
end

local function time_attempt(run)
  call('ZADD', P .. 'limited', slow_at(run), run.id)
end

-- One that no watchdog has seen in time is announced as over, so that it is still heard of.
local function note_long_attempt(run, state, outcome)
  local id = run.schedule
  call('ZREM', P .. 'limited', run.id)
  if now < slow_at(run) or outcome.result == 'lost' or state.removed or read_field('conditions', KIND.slow .. ':' .. id) then return end
  announce('resolved', fire(cause(run, { kind = KIND.slow, schedule = id, took = state.took, limit = policy(run).max_duration }), state))
end

local function judge_success(run, state)
  local least = policy(run).min_duration
  if least and state.took < least and not state.removed then
    open_incident(run.schedule, state, KIND.fast, cause(run, { took = state.took, limit = least }))
  else
    close_incident(run.schedule, state, KIND.fast)
  end
end
