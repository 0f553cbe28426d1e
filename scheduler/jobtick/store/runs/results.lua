-- What tasks have returned, and what those who wait for a run are told.
--@include staging
--@include records
--@include definitions

local function last_result_field(id)
  return 'last ' .. id
end

local function upstream_field(run_id)
  return 'upstream ' .. run_id
end

-- For a success, before its schedule's `success` moves. With no text it has no result.
local function save_result(run, state, text)
  if text then
    run.result = #text
    stage('results', run.id, text)
  end
  if run.slot >= (state.success or 0) and not state.removed then
    stage('results', last_result_field(run.schedule), text or false)
    state.has_result = text and true
  end
end

-- A run with all that a client shows of it.
local function described(run)
  return { run = run, definition = run.rev and definition_of(run, state_of(run)),
    result = run.result and read_field('results', run.id) or nil }
end

local function ending_key(id)
  return P .. 'ended:' .. id
end

-- Clients block on this list. It has a copy, since the history may keep none.
local function tell_waiters(run)
  run.awaited = nil
  after_commit('LPUSH', ending_key(run.id), encode(described(run)))
  after_commit('EXPIRE', ending_key(run.id), 60)
end
