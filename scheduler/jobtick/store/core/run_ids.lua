-- A run's id is some words of its owner's name, a digest of that name, and an ending, which for a slot is its time.
local run_ids = {}

function run_ids.digest(name)
  return string.sub(redis.sha1hex(prefix .. ':' .. name), 1, 16)
end

-- The same schedule and slot give the same id, in the characters that RQ allows. `room` is for the words: one
-- with a longer ending gives less, to stay under the 64 characters that django.tasks promises.
function run_ids.make(name, ending, room)
  local words = string.gsub(string.match(string.sub(name, 1, room or 32), '[A-Za-z0-9].*') or 'run', '[^A-Za-z0-9]+', '-')
  if string.byte(words, -1) == 45 then words = string.sub(words, 1, -2) end -- a dash
  return words .. '-' .. run_ids.digest(name) .. '-' .. ending
end

-- The digest and the slot in an id, if it is that of a slot's run.
function run_ids.split(id)
  local at, slot = string.match(id, '^.*()%-(%d+)$')
  if at and at > 18 and string.byte(id, at - 17) == 45 then return string.sub(id, at - 16, at - 1), slot end
end

return run_ids
