-- Which of a schedule's past slots have not run, however little its history keeps. A field of `unrun` has `spans`, the
-- first and last time of each stretch in which no slot ran, in order. Every other slot from `since` on has run, and of
-- those before it nothing is known. `since` is by default the schedule's creation, so most schedules have no field.
local staging = require('core/staging')
local unrun = {}

local MOST_SPANS = 100
-- The end of a pause's span, while that goes on.
local OPEN = 99999999999999

local function read(state)
  local text = staging.get('unrun', state.schedule)
  if not text then return { spans = {} } end
  local record = parse(text)
  return record and type(record.spans) == 'table' and record or { spans = {}, since = now }
end

local function write(state, record)
  if record.spans[MOST_SPANS + 1] then
    record.since = math.max(record.since or state.created, table.remove(record.spans, 1)[2] + 1)
  end
  staging.set('unrun', state.schedule, (record.since or record.spans[1]) and encode(record) or false)
end

-- The parts of the spans that lie before `first`, and those that lie after `last`.
local function around(spans, first, last)
  local before, after = {}, {}
  for _, span in ipairs(spans) do
    if span[1] < first then before[#before + 1] = { span[1], math.min(span[2], first - 1) } end
    if span[2] > last then after[#after + 1] = { math.max(span[1], last + 1), span[2] } end
  end
  return before, after
end

-- With no `last`, it is for a pause, which `remove` ends.
function unrun.add(state, first, last)
  if state.follow or state.removed or policy(state).external then return end
  local record, span = read(state), { first, last or OPEN }
  local spans, after = around(record.spans, first, span[2])
  if spans[1] and spans[#spans][2] == first - 1 then span[1] = table.remove(spans)[1] end
  spans[#spans + 1] = span
  for _, each in ipairs(after) do spans[#spans + 1] = each end
  record.spans = spans
  write(state, record)
end

function unrun.remove(state, first, last)
  local record = read(state)
  if not record.spans[1] then return end
  local spans, after = around(record.spans, first, last or OPEN)
  for _, each in ipairs(after) do spans[#spans + 1] = each end
  record.spans = spans
  write(state, record)
end

-- For when the slots up to now are no longer those that were accounted for. With `keep_spans`, those still hold.
function unrun.start_afresh(state, keep_spans)
  write(state, { since = now + 1, spans = keep_spans and read(state).spans or {} })
  if state.paused then unrun.add(state, now + 1) end
end

-- Answers a function that says of a slot: 'unrun', 'run' or 'unknown'.
function unrun.judge(state)
  local record = read(state)
  return function(at)
    for _, span in ipairs(record.spans) do
      if span[1] <= at and at <= span[2] then return 'unrun' end
    end
    local accounted = at >= (record.since or state.created) and not (state.spare and at >= state.spare.at)
    return accounted and 'run' or 'unknown'
  end
end

return unrun
