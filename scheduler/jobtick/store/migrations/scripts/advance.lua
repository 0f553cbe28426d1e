-- Takes the migration a step further. Its place is kept in Redis, so any process can go on with it, and a step that
-- fails is taken again. Meanwhile the format is 'to-3', which every other script, old or new, refuses.
-- Takes:   migrating (always true, for the prelude); `look`, to change nothing; `answers`, by field, and the `hash`
--          that they are about
-- Answers: the `format` that the data had; what is in the way: `older` tickers and workers, other holders' `leases`, or
--          the `refusal` of SCAN; how many of `total` records are `done`; whether there is `more`; or `questions` that
--          only Python can answer, about a page of the `hash`
local staging, format_1, format_2 = require('core/staging'), require('migrations/format_1'), require('migrations/format_2')
local rewriting = require('migrations/rewriting')

local UNDER_WAY, PAGE = 'to-3', 200
-- The migration of the release before may have been cut short.
local OLDER = { ['1'] = '1', ['1-to-2'] = '1', ['2'] = '2' }

-- A step has `run`, which answers true while it has more to do. Or it goes through a `hash` and calls `convert` with
-- each field, its text and Python's answer to what `ask` gave. That answers true to have its page gone over again.
local STEPS = {
  { hash = 'locks', convert = format_1.give_tickets, only = '1' },
  { run = format_2.convert_counters },
  { run = format_2.delete_shared_keys },
  { hash = 'definitions', ask = format_2.ask_of_definition, convert = format_2.set_definition('definitions') },
  { hash = 'retired', ask = format_2.ask_of_definition, convert = format_2.set_definition('retired') },
  { hash = 'states', convert = format_2.move_task },
  { hash = 'packs', ask = format_2.ask_of_pack, convert = format_2.convert_pack },
  { hash = 'runs', convert = format_2.convert_run },
  { hash = 'queues', convert = format_2.clear_queue },
  { hash = 'keys', convert = format_2.convert_key },
  { hash = 'states', convert = format_2.finish_schedule },
  { hash = 'task:states', convert = format_2.finish_task },
  { run = rewriting.plan_keys },
  { run = rewriting.plan_stream },
  { run = rewriting.carry_out },
}

-- A cursor need not give the same fields twice, so a page is converted only if each of its questions has an answer.
local function open_questions(step, fields, answers)
  local questions, open = {}, false
  for index = 1, step.ask and #fields or 0, 2 do
    local field = fields[index]
    questions[field] = step.ask(field, fields[index + 1])
    open = open or (questions[field] and answers[field] == nil)
  end
  return open and questions or nil
end

-- Answers true while the step has more to do.
local function go_through(step, place, reply)
  local cursor, fields = unpack(call('HSCAN', P .. step.hash, place.cursor, 'COUNT', PAGE))
  local answers, again = request.hash == step.hash and request.answers or NONE, false
  reply.hash, reply.questions = step.hash, open_questions(step, fields, answers)
  if reply.questions then return true end
  for index = 1, #fields, 2 do
    again = step.convert(fields[index], fields[index + 1], answers[fields[index]], place) or again
  end
  if not again then place.cursor, place.done = cursor, place.done + #fields / 2 end
  return again or cursor ~= '0'
end

local function is_wanted(step, place)
  return (step.only or place.from) == place.from
end

local function advance(place, reply)
  local step = STEPS[place.step]
  if not (is_wanted(step, place) and (step.run and step.run(place) or step.hash and go_through(step, place, reply))) then
    place.step, place.cursor = place.step + 1, '0'
  end
  reply.more = STEPS[place.step] ~= nil
  staging.set('meta', 'migration', reply.more and encode(place))
  if not reply.more then staging.set('meta', 'format', SHARED.FORMAT) end
end

local function find_obstacles(reply)
  reply.older, reply.leases = {}, call('ZCOUNT', P .. 'leases', now, '+inf')
  for _, name in ipairs(call('ZRANGEBYSCORE', P .. 'alive', now, '+inf')) do
    local process = parse(staging.get('processes', name))
    if process and process.role ~= 'watchdog' then table.insert(reply.older, process) end
  end
  reply.refusal = not pcall(redis.call, 'SCAN', 0, 'COUNT', 1) or nil
  return reply.older[1] or reply.leases > 0 or reply.refusal
end

local function first_place()
  local place = { from = OLDER[format], step = 1, cursor = '0', done = 0, total = 0, planned = 0, kept = {} }
  for _, step in ipairs(STEPS) do
    if step.hash and is_wanted(step, place) then place.total = place.total + call('HLEN', P .. step.hash) end
  end
  return place
end

if format and format ~= SHARED.FORMAT and format ~= UNDER_WAY and not OLDER[format] then
  return redis.error_reply('JOBTICK_FORMAT ' .. format)
end

return require('core/transaction')(function()
  if not format or format == SHARED.FORMAT then return { format = format or nil } end
  local place = format == UNDER_WAY and parse(staging.get('meta', 'migration')) or first_place()
  local reply = { format = place.from, total = place.total, more = true }
  if format == UNDER_WAY then
    if not request.look then advance(place, reply) end
  elseif not (find_obstacles(reply) or request.look) then
    staging.set('meta', 'format', UNDER_WAY)
    staging.set('meta', 'migration', encode(place))
  end
  reply.done = math.min(place.done, place.total)
  return reply
end)
