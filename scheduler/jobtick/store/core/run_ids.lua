-- A run's id starts with some words of its owner's name. A schedule's run goes on with a digest of that name and an
-- ending, which for a slot is its time.
local run_ids = {}

function run_ids.digest(name)
  return string.sub(redis.sha1hex(prefix .. ':' .. name), 1, 16)
end

local function words_of(name, room)
  local words = string.gsub(string.match(string.sub(name, 1, room), '[A-Za-z0-9].*') or 'run', '[^A-Za-z0-9]+', '-')
  return string.byte(words, -1) == 45 and words or words .. '-' -- a dash
end

-- The same schedule and slot give the same id. `room` is for the words: one with a longer ending gives less, to stay
-- under the 64 characters that django.tasks promises.
function run_ids.make(name, ending, room)
  return words_of(name, room or 32) .. run_ids.digest(name) .. '-' .. ending
end

-- With no ending, it is the stem for a task's runs that are made now, each of which adds the end of its revision.
-- A backlog holds each id four times, so it is short.
function run_ids.for_task(name, ending)
  return words_of(name, 22) .. (ending or string.format('%011x', now))
end

-- The digest and the slot in an id, if it is that of a slot's run.
function run_ids.split(id)
  local at, slot = string.match(id, '^.*()%-(%d+)$')
  if at and at > 18 and string.byte(id, at - 17) == 45 then return string.sub(id, at - 16, at - 1), slot end
end

return run_ids
