-- A run's steps and cursors are in its record, and `steps:RUN` has the steps' results by name.
local staging, records = require('core/staging'), require('core/records')
local steps = {}

local function find(run, name)
  for number, step in ipairs(run.steps or NONE) do
    if step.name == name then return step, number end
  end
end
steps.find = find

-- Answers the step and its number. It may be one that an earlier attempt left unfinished.
function steps.open(run, name, kind, state)
  local step, number = find(run, name)
  if not step then
    run.steps = run.steps or {}
    step, number = { name = name, started = now }, #run.steps + 1
    run.steps[number] = step
  end
  step.kind, step.state, step.attempt, step.finished = kind, state, #run.tries, nil
  records.save_run(run)
  return step, number
end

-- Only the failures since then count against a run's attempts.
local function note_progress(run)
  run.failures, run.put_off, run.evictions = nil, nil, nil
  records.save_run(run)
end

function steps.finish(run, step, result)
  step.state, step.finished, step.cursor, step.bytes = 'succeeded', now, nil, result and #result or step.bytes
  if result then staging.set('steps:' .. run.id, step.name, result) end
  note_progress(run)
end

-- `moved` has the attempt's count of `checkpoints`, and the latest `texts` by step, with '' for the run's own.
-- Both the attempt and its supervisor send these, so an earlier count can come later.
function steps.save_cursors(run, moved)
  local try = run.tries[#run.tries]
  if moved.checkpoints <= (try.checkpoints or 0) then return end
  try.checkpoints = moved.checkpoints
  records.save_run(run)
  for name, text in pairs(moved.texts) do
    local holder = name == '' and run or find(run, name)
    if holder and holder.state ~= 'succeeded' and holder.cursor ~= text then
      holder.cursor = text
      note_progress(run)
    end
  end
end

-- What an attempt needs in order to go on. Also answers about how many bytes that is.
function steps.past(run)
  local results, bytes = run.steps and call('HGETALL', P .. 'steps:' .. run.id) or NONE, 0
  for _, text in ipairs(results) do bytes = bytes + #text end
  return { steps = run.steps, results = results[1] and results, cursor = run.cursor }, bytes
end

-- These hashes can be large, so Redis frees them in the background.
local function unlink(run, ...)
  for _, kind in ipairs({ ... }) do staging.after_commit('UNLINK', P .. kind .. ':' .. run.id) end
end

-- For a success, which no attempt follows. The list of its children stays.
function steps.drop_results(run)
  unlink(run, 'steps', 'calls', 'gathered')
  for _, step in ipairs(run.steps) do step.bytes, step.cursor = nil, nil end
end

function steps.forget(run)
  if run.steps then unlink(run, 'steps', 'calls', 'gathered', 'children') end
  run.steps, run.cursor, run.children = nil, nil, nil
end

-- About how many bytes they take.
function steps.weight(run)
  local size = 100 * (run.children or 0)
  for _, step in ipairs(run.steps) do size = size + 120 + (step.bytes or 0) end
  return size
end

return steps
