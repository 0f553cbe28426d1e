-- A run's id is some words of its schedule's id, a digest of that id, and an ending, which for a slot is its time.

local function digest_of(id)
  return string.sub(redis.sha1hex(prefix .. ':' .. id), 1, 16)
end

-- The same schedule and slot give the same id, in the characters that RQ allows. `room` is for the words: one
-- with a longer ending gives less, to stay under the 64 characters that django.tasks promises.
local function run_id(id, ending, room)
  local words = string.gsub(string.match(string.sub(id, 1, room or 32), '[A-Za-z0-9].*') or 'run', '[^A-Za-z0-9]+', '-')
  if string.byte(words, -1) == 45 then words = string.sub(words, 1, -2) end -- a dash
  return words .. '-' .. digest_of(id) .. '-' .. ending
end

-- The digest and the slot in an id, if it is that of a slot's run.
local function split_run_id(id)
  local at, slot = string.match(id, '^.*()%-(%d+)$')
  if at and at > 18 and string.byte(id, at - 17) == 45 then return string.sub(id, at - 16, at - 1), slot end
end
